"""Record download outcomes in SQLite, so that a rerun resumes without repeating finished URLs."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from eanbs.fetching.links import host_of
from eanbs.storage.hashing import digest
from eanbs.storage.sqlite import connect

_TABLES = """
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS urls (name TEXT PRIMARY KEY, url TEXT, outcome TEXT, file TEXT, is_final INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS pauses (host TEXT PRIMARY KEY, until REAL);
CREATE TEMPORARY TABLE wanted (host TEXT, name TEXT, url TEXT, PRIMARY KEY (host, name));
"""


def name_of(url: str) -> str:
    """Return a URL's file name. It is a hash, so that no part of an untrusted URL ends up in a path."""
    return digest(url.encode())


class DownloadLog:
    def __init__(self, path: Path) -> None:
        self._db = connect(path)
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def want(self, urls: Iterable[str]) -> int:
        """Register this run's URLs, and return the number of distinct ones."""
        with self._db:
            rows = ((host_of(url), name_of(url), url) for url in urls)
            self._db.executemany("INSERT OR IGNORE INTO wanted VALUES (?, ?, ?)", rows)
        return self._db.execute("SELECT count(*) FROM wanted").fetchone()[0]

    def hosts(self) -> list[str]:
        """List this run's hosts, those with the most URLs first."""
        return [host for (host,) in self._db.execute("SELECT host FROM wanted GROUP BY host ORDER BY count(*) DESC")]

    def wanted(self, host: str) -> Iterator[str]:
        query, last = "SELECT name, url FROM wanted WHERE host = ? AND name > ? ORDER BY name LIMIT 100", ""
        while rows := self._db.execute(query, [host, last]).fetchall():
            yield from (url for _, url in rows)
            last = rows[-1][0]

    def upgrade(self, is_whole: Callable[[str], bool]) -> None:
        """Migrate a 0.3.0 log: retry what it may have got wrong (rewritten links, pages, large videos, cut files)."""
        if not self._db.execute("PRAGMA user_version").fetchone()[0]:
            self._db.create_function("is_whole", 1, is_whole)
            with self._db:
                self._db.execute("UPDATE urls SET is_final = CASE WHEN file IS NULL THEN 0 ELSE is_whole(file) END")
            self._db.execute("PRAGMA user_version = 1")

    def result(self, url: str) -> tuple[str | None, str | None, bool]:
        """Return a URL's outcome, its file, and whether the outcome is final (not worth a retry)."""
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
