"""An SQLite table of stills, as used by a workspace, a release and a desk."""

import sqlite3
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eanbs.media.stills import Still
from eanbs.storage.sqlite import connect

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE stills (number INTEGER PRIMARY KEY, key TEXT, file TEXT, words TEXT, embedding BLOB, jpeg BLOB);
CREATE INDEX stills_by_file ON stills (file);
CREATE INDEX stills_by_key ON stills (key);
"""
_COUNT = "SELECT coalesce(max(number) + 1, 0) FROM stills"


class StillStore:
    """Stores stills, numbered from 0 in insertion order. The connection's owner commits."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self._lock = db, threading.Lock()

    @classmethod
    def create(cls, path: Path | None = None) -> "StillStore":
        """Create a store. Without a path, it is temporary and lasts as long as this object."""
        db = connect(path)
        db.executescript(_SCHEMA)
        return cls(db)

    @classmethod
    def read_only(cls, path: Path) -> "StillStore":
        return cls(connect(path, "immutable"))

    def __len__(self) -> int:
        return self._ask(_COUNT)[0][0]

    def add(self, stills: Iterable[Still]) -> None:
        for still in stills:
            values = (still.key, still.file, still.words, still.embedding.tobytes(), still.jpeg)
            self._ask(f"INSERT INTO stills VALUES (({_COUNT}), ?, ?, ?, ?, ?)", *values)

    def numbered(self, number: int) -> Still:
        return self._where("number = ?", number)[0]

    def with_key(self, key: str) -> Still:
        return self._where("key = ?", key)[0]

    def of_file(self, file: str) -> list[Still]:
        return self._where("file = ?", file)

    def embeddings(self, first: int = 0) -> NDArray[np.float16]:
        rows = self._ask("SELECT embedding FROM stills WHERE number >= ? ORDER BY number", first)
        return np.array([np.frombuffer(row[0], np.float16) for row in rows])

    def keys_and_words(self) -> list[tuple[str, str]]:
        return self._ask("SELECT key, words FROM stills ORDER BY number")

    def _where(self, condition: str, value: object) -> list[Still]:
        rows = self._ask(
            f"SELECT key, file, words, embedding, jpeg FROM stills WHERE {condition} ORDER BY number", value
        )
        return [
            Still(key, file, words, np.frombuffer(vector, np.float16), jpeg) for key, file, words, vector, jpeg in rows
        ]

    def _ask(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self.db.execute(query, values).fetchall()
