"""Word a message's remedy for the route that the user is on.

Messages name the command line's options. In Dagster's launchpad and in params.yaml, the same options are settings.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from eanbs.errors import EanbsError

LAUNCHPAD = "`{}` in the launchpad"
SOURCE = "`{}` for the source in params.yaml"
NIGHTLY = "`nightly.{}` in params.yaml"

_COLUMN = re.compile(r"(?<= )--column (\w+)=(NAME|record\.text)?")
_OPTION = re.compile(
    r"(?<= )--(images|encoding|format|device|precision|out|keep|fake|real)\b(?: (cpu|fp32|fp16|VALUE)\b)?"
)


def as_settings(message: str, place: str) -> str:
    message = _COLUMN.sub(lambda match: place.format(f"columns: {{{match[1]}: {match[2] or repr('')}}}"), message)
    return _OPTION.sub(lambda match: place.format(": ".join(filter(None, match.groups()))), message)


@contextmanager
def options_as_settings(place: str) -> Iterator[None]:
    """Reword the block's errors, and its warnings about a source."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg = as_settings(str(record.msg), place)
        return True

    logger = logging.getLogger("eanbs.sources.survey")
    logger.addFilter(reword)
    try:
        yield
    except EanbsError as error:
        error.args = (as_settings(str(error), place),)
        raise
    finally:
        logger.removeFilter(reword)
