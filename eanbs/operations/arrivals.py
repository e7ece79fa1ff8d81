"""Tell when files have changed, and whether they are still being written."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import psutil

from eanbs.hashing import digest

_UNFINISHED = (".part", ".partial", ".tmp", ".filepart", ".crdownload")


@dataclass(frozen=True)
class Arrival:
    """The files at some paths, at one moment."""

    paths: tuple[Path, ...]
    fingerprint: str
    """A hash of the files' names, sizes and modification times. Moving the whole folder leaves it alone."""
    files: int
    changed: float
    unfinished: Path | None

    @classmethod
    def of(cls, *paths: Path) -> "Arrival":
        total, files, unfinished = 0, 0, None
        changed = max((path.stat().st_ctime for path in paths if path.is_dir()), default=0.0)
        for path, name, status in _files(paths):
            files += 1
            # A sum does not depend on the order in which a folder is listed.
            total += int(digest(ascii((name, status.st_size, status.st_mtime_ns)).encode()), 16)
            # Copying may keep a file's old modification time, but never its change time.
            changed = max(changed, status.st_ctime)
            unfinished = Path(path) if path.lower().endswith(_UNFINISHED) else unfinished
        return cls(tuple(path.resolve() for path in paths), f"{total % 2**64:016x}", files, changed, unfinished)

    def obstacle(self, settle_seconds: float) -> str | None:
        """Say why the files may not be whole yet, if there is a reason."""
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


def _files(paths: Iterable[Path]) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yield each file's path, its name from the folder above the given path, and its status."""
    for top in paths:
        below = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
        for path in below if top.is_dir() else [str(top)]:
            with suppress(OSError):  # Renamed since it was listed, or a broken link.
                yield path, path.removeprefix(str(top.parent)), Path(path).stat()


def receipt(scores: Path, day: str) -> Path:
    """Name the file that holds the fingerprint of the files that a day's scores were made from."""
    return scores / f".{day}.files"
