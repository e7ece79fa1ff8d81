"""Show a problem that the user can mend as one failure of a Dagster step."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from eanbs.errors import EanbsError, Place, options_as_settings


@contextmanager
def failing_clearly(settings: Place) -> Iterator[None]:
    """Fail without a traceback. `settings` says where the user sets what the command line has as options."""
    try:
        with options_as_settings(settings):
            yield
    except (EanbsError, OSError) as error:
        raise dg.Failure(str(error)) from None
