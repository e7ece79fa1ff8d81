"""The error that a user sees, and the options that its remedy may name."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where some CLI options are set outside the command line, such as params.yaml or Dagster's launchpad."""

    wording: str
    keys: tuple[str, ...]


VERBOSE = "EANBS_VERBOSE"
"""If this variable is set, commands and the stages that they start also log their details."""

_READING = ("columns", "encoding")
SOURCE = Place("`{}` for the source in params.yaml", (*_READING, "images", "format", "fake", "real", "skip"))
FEED = Place("`{}` beside the path in `--set 'feed=[{{path: POSTS}}]'`", (*_READING, "images", "format"))
NIGHTLY = Place("`nightly.{}` in params.yaml", (*_READING, "keep", "fake_share"))
LAUNCHPAD = Place("`{}` in the launchpad", (*NIGHTLY.keys, "images", "format", "out", "device", "precision"))

_place: ContextVar[Place | None] = ContextVar("place", default=None)


@dataclass(frozen=True)
class Option:
    """An option of the command line, which is a setting in Dagster's launchpad and in params.yaml."""

    name: str
    value: str = ""

    def __str__(self) -> str:
        place, setting = _place.get(), self._as_setting()
        if place and setting.partition(":")[0] in place.keys:
            return place.wording.format(setting)
        return self._as_argument()

    def _as_argument(self) -> str:
        return f"--{self.name} {self.value}".strip()

    def _as_setting(self) -> str:
        key = self.name.replace("-", "_")
        return f"{key}: {self.value}" if self.value else key


class ColumnOption(Option):
    """The option that maps a role to a column. `name` is the role."""

    def _as_argument(self) -> str:
        return f"--column {self.name}={self.value}"

    def _as_setting(self) -> str:
        return f"columns: {{{self.name}: {self.value or repr('')}}}"


class EanbsError(Exception):
    """An error that the user can fix. Its arguments, strings and `Option`s, are joined to form the message."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


@contextmanager
def options_as_settings(place: Place) -> Iterator[None]:
    """Render options as the settings of `place`, in the block's warnings and in any `EanbsError` that it raises."""
    token = _place.set(place)
    try:
        yield
    except EanbsError as error:
        error.args = (str(error),)
        raise
    finally:
        _place.reset(token)
