"""Cache costly results: in memory for one process, or on disk for all of a user's jobs.

A key must cover every input of its entry. Disk entries are checksummed, and a corrupt one is a cache miss.
"""

import logging
import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Protocol, TypeVar
from zipfile import BadZipFile, ZipFile

import diskcache
import numpy as np
import safetensors.numpy
from cachetools import LRUCache

from eanbs.errors import EanbsError
from eanbs.runtime import Arrays
from eanbs.storage.hashing import verified, with_checksum
from eanbs.storage.sqlite import connect, is_damage

log = logging.getLogger(__name__)

_MEMORY_BYTES = 320 * 2**20
_ENTRY_OVERHEAD = 1024
_DEFAULT_GIGABYTES = 20
_DAMAGED_ZIP = (BadZipFile, ValueError, EOFError, RuntimeError)

T = TypeVar("T")


class Cache(Protocol):
    def get(self, key: str) -> Arrays | None: ...

    def set(self, key: str, arrays: Arrays, file: str | None = None) -> None: ...


class MemoryCache:
    def __init__(self) -> None:
        self._entries: LRUCache[str, Arrays] = LRUCache(_MEMORY_BYTES, getsizeof=_size_in_memory)
        self._lock = threading.Lock()

    def get(self, key: str) -> Arrays | None:
        with self._lock:
            return self._entries.get(key)

    def set(self, key: str, arrays: Arrays, file: str | None = None) -> None:
        with self._lock:
            self._entries[key] = arrays


def _size_in_memory(arrays: Arrays) -> int:
    return _ENTRY_OVERHEAD + sum(array.nbytes for array in arrays.values())


class DiskCache:
    """An LRU cache in the folder `EANBS_CACHE`, limited to `EANBS_CACHE_GB` gigabytes."""

    def __init__(self) -> None:
        default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eanbs"
        self._folder = Path(os.environ.get("EANBS_CACHE") or default) / "entries"
        self._entries: diskcache.Cache | None = None
        self._opening = threading.Lock()

    def get(self, key: str) -> Arrays | None:
        content = verified(self._use(lambda entries: entries.get(key, retry=True)) or b"")
        return safetensors.numpy.load(content) if content else None

    def set(self, key: str, arrays: Arrays, file: str | None = None) -> None:
        """Store an entry. One with a file's OCR text or pixels is tagged with the key `file`, so `forget` finds it."""
        # NumPy's own format is parsed as Python, which some releases of 3.11 cannot do in several threads at once.
        content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        self._use(lambda entries: entries.set(key, with_checksum(content), tag=file, retry=True))

    def forget(self, files: Collection[str]) -> None:
        def evict(entries: diskcache.Cache) -> None:
            entries.create_tag_index()
            for file in files:
                entries.evict(file, retry=True)

        if files and self._folder.exists():
            self._use(evict)

    def compact(self) -> None:
        """Vacuum the database, so that no bytes of forgotten entries remain."""
        if self._folder.exists():
            self._use(lambda _: _vacuum(self._folder / diskcache.core.DBNAME))

    def get_files(self, key: str, folder: Path) -> bool:
        """Extract an entry's files into a folder, and return whether an intact entry existed."""
        if entry := self._use(lambda entries: entries.get(key, read=True, retry=True)):
            with entry, suppress(*_DAMAGED_ZIP), ZipFile(entry) as archive:
                archive.extractall(folder)
                return True
        return False

    def set_files(self, key: str, folder: Path) -> None:
        def store(entries: diskcache.Cache) -> None:
            with TemporaryFile(dir=self._folder) as entry:
                with ZipFile(entry, "w") as archive:
                    for path in folder.iterdir():
                        archive.write(path, path.name)
                entry.seek(0)
                entries.set(key, entry, read=True, retry=True)
            entries.cull(retry=True)  # `set` makes room for a small entry only.

        self._use(store)

    def _use(self, action: Callable[[diskcache.Cache], T], may_start_again: bool = True) -> T:
        """Run `action` on the cache. If its database is corrupt, delete the cache and retry once."""
        try:
            return action(self._opened())
        except (sqlite3.Error, OSError) as error:
            if not may_start_again or not is_damage(error):
                remedy = "Make room on its disk, delete it, or set EANBS_CACHE to another folder."
                raise EanbsError(f"The cache {self._folder} failed: {error}. {remedy}") from error
        log.warning("The cache %s is damaged, and will be filled again.", self._folder)
        with self._opening:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._entries = None
        return self._use(action, may_start_again=False)

    def _opened(self) -> diskcache.Cache:
        with self._opening:
            if self._entries is None:
                self._entries = diskcache.Cache(
                    str(self._folder), size_limit=_size_limit(), eviction_policy="least-recently-used"
                )
            return self._entries


def _vacuum(database: Path) -> None:
    with closing(connect(database, timeout=60)) as db:
        db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def _size_limit() -> int:
    gigabytes = os.environ.get("EANBS_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return round(float(gigabytes) * 1e9)
    except (ValueError, OverflowError) as error:
        raise EanbsError(f"EANBS_CACHE_GB is {gigabytes!r}. Set it to a number of gigabytes, such as 50.") from error
