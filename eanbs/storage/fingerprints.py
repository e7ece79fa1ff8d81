"""Notice that files have changed, by their names, sizes and modification times."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eanbs.errors import EanbsError
from eanbs.storage.hashing import digest

ListedFile = tuple[str, str, os.stat_result]
"""A file's path, its path relative to the parent of the listed root, and its `stat` result."""

LITTER = (".DS_Store", "._*", ".localized", "Thumbs.db", "ehthumbs.db", "desktop.ini", ".directory", "~$*", ".~lock.*")
"""Junk files that file managers and office programs leave in any folder that they open."""
is_litter = re.compile("|".join(map(fnmatch.translate, LITTER))).match


def list_files(paths: Iterable[Path]) -> Iterator[ListedFile]:
    """Yield the local files at or below some paths, except those that match `LITTER`."""
    for top in paths:
        below = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names if not is_litter(name))
        for path in below if top.is_dir() else [str(top)]:
            with suppress(OSError):  # It was renamed since it was listed, or is a broken link.
                yield path, path.removeprefix(str(top.parent)), Path(path).stat()


def fingerprint(files: Iterable[ListedFile]) -> str:
    """Hash a list of files. Neither their order nor a move of their whole folder changes the result."""
    hashes = (digest(ascii((name, status.st_size, status.st_mtime_ns)).encode()) for _, name, status in files)
    return f"{sum(int(each, 16) for each in hashes) % 2**64:016x}"


@contextmanager
def unchanged(paths: Iterable[Path], job: str) -> Iterator[None]:
    """Fail if a file at or below one of these local paths changes during the block.

    The change is reported in place of any error of the block's own, since it is then the likely cause.
    """
    before = {path: fingerprint(list_files([path])) for path in paths}

    def check() -> None:
        for path, earlier in before.items():
            if fingerprint(list_files([path])) != earlier:
                raise EanbsError(f"{path} changed while {job}, so the result was discarded. Run this again.")

    try:
        yield
    except Exception:
        check()
        raise
    check()
