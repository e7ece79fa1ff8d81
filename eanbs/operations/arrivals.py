"""Detect when files have changed, and whether they are still being written."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import psutil

from eanbs.config import Nightly
from eanbs.storage.changes import ListedFile, hash_listing, list_files
from eanbs.storage.hashing import digest

_UNFINISHED = (".part", ".partial", ".tmp", ".filepart", ".crdownload")


@dataclass(frozen=True)
class Arrival:
    """The state of the files under some paths, at one moment."""

    paths: tuple[Path, ...]
    fingerprint: str
    """A hash of the files' names, sizes and modification times. Moving the whole folder does not change it."""
    files: int
    changed: float
    unfinished: Path | None

    @classmethod
    def of(cls, *paths: Path) -> "Arrival":
        changed = max((path.stat().st_ctime for path in paths if path.is_dir()), default=0.0)
        count, unfinished = 0, None

        def noted() -> Iterator[ListedFile]:
            nonlocal changed, count, unfinished
            for path, name, status in list_files(paths):
                count += 1
                # A copy may preserve mtime, but never ctime.
                changed = max(changed, status.st_ctime)
                unfinished = Path(path) if path.lower().endswith(_UNFINISHED) else unfinished
                yield path, name, status

        hashed = hash_listing(noted())
        return cls(tuple(path.resolve() for path in paths), hashed, count, changed, unfinished)

    def obstacle(self, settle_seconds: float) -> str | None:
        """Return the reason why the files may still be incomplete, or None."""
        if self.unfinished:
            return f"{self.unfinished} is an unfinished upload"
        if (quiet := time.time() - self.changed) < settle_seconds:
            return f"a file changed {quiet:.0f} s ago, and nightly.settle_seconds is {settle_seconds:g}"
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                for file in process.open_files():
                    # Only Linux tells how a file was opened.
                    if getattr(file, "mode", "r") != "r" and any(map(Path(file.path).is_relative_to, self.paths)):
                        return f"{file.path} is open for writing"
        return None


def days_in(folder: Path) -> list[date]:
    """List the days that a folder's entries are named after, the newest first."""
    days = set()
    for path in folder.glob("*"):
        if re.fullmatch(r"\d{4}-\d\d-\d\d(\.parquet)?", path.name):
            with suppress(ValueError):
                days.add(date.fromisoformat(path.stem))
    return sorted(days, reverse=True)


def receipt(scores: Path, day: str) -> Path:
    """Return the path of the record of which inputs a day's scores were computed from.

    The record holds the files' fingerprint. If the day failed its input or image check, `reading_settings` follows,
    so that a change in those settings rescores the day.
    """
    return scores / f".{day}.files"


def reading_settings(settings: Nightly) -> str:
    return digest(settings.model_dump_json(include={"columns", "encoding"}).encode())[:8]
