"""What earlier runs have found out, so that a job asks for no URL twice."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from eanbs.hashing import digest

_TABLES = """
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS urls (name TEXT PRIMARY KEY, url TEXT, outcome TEXT, file TEXT, is_final INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS pauses (host TEXT PRIMARY KEY, until REAL);
CREATE TEMPORARY TABLE wanted (name TEXT PRIMARY KEY, url TEXT);
"""


def name_of(url: str) -> str:
    """Name a URL's file. No part of a stranger's URL reaches the disk."""
    return digest(url.encode())


class Progress:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def want(self, urls: Iterable[str]) -> int:
        """Note the URLs of this run, and return the number of distinct ones."""
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO wanted VALUES (?, ?)", ((name_of(url), url) for url in urls))
        return self._db.execute("SELECT count(*) FROM wanted").fetchone()[0]

    def wanted(self) -> Iterator[str]:
        """Yield this run's URLs. The order of their hashes mixes the hosts."""
        last = ""
        while rows := self._db.execute(
            "SELECT * FROM wanted WHERE name > ? ORDER BY name LIMIT 1000", [last]
        ).fetchall():
            yield from (url for _, url in rows)
            last = rows[-1][0]

    def result(self, url: str) -> tuple[str | None, str | None, bool]:
        """Return a URL's outcome, its file, and whether asking again could not change that."""
        row = self._db.execute("SELECT outcome, file, is_final FROM urls WHERE name = ?", [name_of(url)]).fetchone()
        return row or (None, None, False)

    def record(self, url: str, outcome: str, file: str | None, is_final: bool) -> None:
        with self._db:
            self._db.execute(
                "INSERT OR REPLACE INTO urls VALUES (?, ?, ?, ?, ?)", [name_of(url), url, outcome, file, is_final]
            )

    def pause_of(self, host: str) -> float:
        return (self._db.execute("SELECT until FROM pauses WHERE host = ?", [host]).fetchone() or [0.0])[0]

    def record_pause(self, host: str, until: float) -> None:
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO pauses VALUES (?, ?)", [host, until])
