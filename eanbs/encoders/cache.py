"""The per-user cache of encoder outputs, keyed by encoder and content."""

import io
import logging
import os
import sqlite3
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eanbs.errors import EanbsError
from eanbs.hashing import digest

log = logging.getLogger(__name__)

Features = dict[str, NDArray[Any]]

_TABLE = "CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, checksum INTEGER, arrays BLOB)"


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eanbs"
    return Path(os.environ.get("EANBS_CACHE") or default)


class FeatureCache:
    """The stored outputs of one encoder. `identity` must name all that decides them beside the content."""

    def __init__(self, identity: str) -> None:
        self._path = cache_folder() / "features" / f"{digest(identity.encode())}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        try:
            self._db = sqlite3.connect(self._path, timeout=600)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error):
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> EanbsError:
        return EanbsError(f"The feature cache {self._path} failed: {error}. Free some space, or set EANBS_CACHE.")

    def missing(self, keys: Sequence[str]) -> list[str]:
        """List the keys that have no whole entry. If the file itself is damaged, the cache starts again."""
        try:
            self._db.execute(_TABLE)
            return [key for key in keys if not self._is_whole(key)]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
        log.warning("The feature cache %s is damaged, and will be filled again.", self._path)
        self._db.close()
        self._path.unlink()
        self.__enter__()._db.execute(_TABLE)
        return list(keys)

    def _is_whole(self, key: str) -> bool:
        row = self._db.execute("SELECT checksum, arrays FROM features WHERE key = ?", [key]).fetchone()
        return bool(row) and isinstance(row[1], bytes) and row[0] == zlib.crc32(row[1])

    def read(self, key: str) -> Features:
        (arrays,) = self._db.execute("SELECT arrays FROM features WHERE key = ?", [key]).fetchone()
        return dict(np.load(io.BytesIO(arrays), allow_pickle=False))

    def write(self, keys: Sequence[str], batch: Features) -> None:
        """Store a batch in one transaction, so that a killed run loses at most one."""
        packed = ((key, _pack(batch, position)) for position, key in enumerate(keys))
        rows = [(key, zlib.crc32(arrays), arrays) for key, arrays in packed]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)


def _pack(features: Features, position: int) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **{name: array[position] for name, array in features.items()})
    return buffer.getvalue()
