"""Report an error that the user can fix as a single Dagster step failure."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from eanbs.errors import EanbsError, Place, options_as_settings


@contextmanager
def failing_clearly(settings: Place) -> Iterator[None]:
    """Turn user errors into a `dg.Failure` without a traceback. Messages name CLI options as in `settings`."""
    try:
        with options_as_settings(settings):
            yield
    except (EanbsError, OSError) as error:
        raise dg.Failure(str(error)) from None
