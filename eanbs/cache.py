"""Keep what was costly to compute: in memory for one process, or on disk for all of a user's jobs.

A key must name all that decides its entry. An entry on disk is a zip file, whose checksums show any damage.
"""

import io
import logging
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Protocol
from zipfile import BadZipFile, ZipFile

import diskcache
import numpy as np
from cachetools import LRUCache

from eanbs.errors import EanbsError
from eanbs.preprocessing.inputs import Arrays

log = logging.getLogger(__name__)

_MEMORY_BYTES = 320 * 2**20
_ENTRY_OVERHEAD = 1024
_DEFAULT_GIGABYTES = 20
_DAMAGE = (BadZipFile, ValueError, EOFError, NotImplementedError)


class Cache(Protocol):
    def get(self, key: str) -> Arrays | None: ...

    def set(self, key: str, arrays: Arrays) -> None: ...


class MemoryCache:
    def __init__(self) -> None:
        self._entries: LRUCache[str, Arrays] = LRUCache(_MEMORY_BYTES, getsizeof=_size_in_memory)
        self._lock = threading.Lock()

    def get(self, key: str) -> Arrays | None:
        with self._lock:
            return self._entries.get(key)

    def set(self, key: str, arrays: Arrays) -> None:
        with self._lock:
            self._entries[key] = arrays


def _size_in_memory(arrays: Arrays) -> int:
    return _ENTRY_OVERHEAD + sum(array.nbytes for array in arrays.values())


class DiskCache:
    """The folder `EANBS_CACHE`. Past `EANBS_CACHE_GB`, the entries that were used longest ago go."""

    def __init__(self) -> None:
        default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eanbs"
        self._folder = Path(os.environ.get("EANBS_CACHE") or default) / "entries"
        with self._naming_failures():
            try:
                self._entries = self._open()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                    raise
                log.warning("The cache %s is damaged, and will be filled again.", self._folder)
                shutil.rmtree(self._folder)
                self._entries = self._open()

    def _open(self) -> diskcache.Cache:
        return diskcache.Cache(str(self._folder), size_limit=_size_limit(), eviction_policy="least-recently-used")

    def get(self, key: str) -> Arrays | None:
        with self._naming_failures():
            content = self._entries.get(key, retry=True)
        with suppress(*_DAMAGE):
            return dict(np.load(io.BytesIO(content), allow_pickle=False)) if content else None
        return None

    def set(self, key: str, arrays: Arrays) -> None:
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        with self._naming_failures():
            self._entries.set(key, content.getvalue(), retry=True)

    def get_files(self, key: str, folder: Path) -> bool:
        """Copy an entry's files into a folder, and tell whether there was a whole entry."""
        with self._naming_failures():
            entry = self._entries.get(key, read=True, retry=True)
        if entry:
            with entry, suppress(*_DAMAGE), ZipFile(entry) as archive:
                archive.extractall(folder)
                return True
        return False

    def set_files(self, key: str, folder: Path) -> None:
        with self._naming_failures(), TemporaryFile(dir=self._folder) as entry:
            with ZipFile(entry, "w") as archive:
                for path in folder.iterdir():
                    archive.write(path, path.name)
            entry.seek(0)
            self._entries.set(key, entry, read=True, retry=True)
            self._entries.cull(retry=True)  # `set` makes room for a small entry only.

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = "Make room on its disk, delete it if it is damaged, or set EANBS_CACHE to another folder."
            raise EanbsError(f"The cache {self._folder} failed: {error}. {remedy}") from error


def _size_limit() -> int:
    gigabytes = os.environ.get("EANBS_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return round(float(gigabytes) * 1e9)
    except (ValueError, OverflowError) as error:
        raise EanbsError(f"EANBS_CACHE_GB is {gigabytes!r}. Set it to a number of gigabytes, such as 50.") from error
