"""Notice that files have changed, by their names, sizes and modification times."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eanbs.errors import EanbsError
from eanbs.storage.hashing import digest

ListedFile = tuple[str, str, os.stat_result]
"""A file's path, its path relative to the parent of the listed root, and its `stat` result."""

JUNK_FILES = (
    ".DS_Store",
    "._*",
    ".localized",
    "Thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    ".directory",
    "~$*",
    ".~lock.*",
    ".#*",
)
"""Junk files that file managers, office programs and editors leave in any folder that they open."""
is_junk = re.compile("|".join(map(fnmatch.translate, JUNK_FILES))).match


def list_files(paths: Iterable[Path]) -> Iterator[ListedFile]:
    """Yield the local files at or below some paths, except those that match `JUNK_FILES`."""
    for top in paths:
        below = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names if not is_junk(name))
        for path in below if top.is_dir() else [str(top)]:
            with suppress(OSError):  # It was renamed since it was listed, or is a broken link.
                yield path, path.removeprefix(str(top.parent)), Path(path).stat()


def fingerprint(*paths: Path) -> str:
    """Hash the files at or below some paths. Their order and a move of their whole folder have no effect."""
    return hash_listing(list_files(paths))


def hash_listing(files: Iterable[ListedFile]) -> str:
    hashes = (digest(ascii((name, status.st_size, status.st_mtime_ns)).encode()) for _, name, status in files)
    return f"{sum(int(file_hash, 16) for file_hash in hashes) % 2**64:016x}"


def file_identity(path: Path) -> int | None:
    """Return a file's inode, which shows that an open database was replaced, or None if it is missing or empty."""
    with suppress(OSError):
        return status.st_ino if (status := path.stat()).st_size else None
    return None


@contextmanager
def unchanged(
    inputs: Iterable[Any], job: str, version: Callable[[Any], object] = fingerprint
) -> Iterator[Callable[[], None]]:
    """Fail if the `version` of an input, by default a local path, changes during the block.

    The change is reported in place of any error of the block's own, since it is then the likely cause. The block can
    also check earlier, with the function that it gets.
    """
    before = {each: version(each) for each in inputs}

    def check() -> None:
        for each, earlier in before.items():
            if version(each) != earlier:
                raise EanbsError(f"{each} changed while {job}, so the result was discarded. Run this again.")

    try:
        yield check
    except Exception:
        check()
        raise
    check()
