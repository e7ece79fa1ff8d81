"""A desk's folder, and the connections to its databases."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from eanbs.copies.minhash import bands_of
from eanbs.desk.line_keys import line_of
from eanbs.desk.storage.marks import person_of
from eanbs.desk.storage.schema import MARKS, MIGRATIONS, POSTS
from eanbs.desk.storage.search import searchable
from eanbs.errors import EanbsError
from eanbs.media.stills import small_copy
from eanbs.post import UnusableImage
from eanbs.preprocessing.images.decoding import with_decoded
from eanbs.preprocessing.images.image_bytes import read_file
from eanbs.storage.files import atomic_path, claim_folder, write_text
from eanbs.storage.sqlite import Mode, connect, is_damage

log = logging.getLogger(__name__)

MARKS_TABLE = "marks.jsonl"
NO_DAY = "0001-01-01"
"""The day under which already marked posts are filed, so that they use up no real day's budget."""
POST_DATE = f"substr(coalesce(nullif(posts.created_at, ''), nullif(posts.day, '{NO_DAY}')), 1, 10)"
"""SQL expression for the day on which a post was made, or else added. It is null if neither is known."""


@dataclass(frozen=True)
class Desk:
    folder: Path

    @classmethod
    def make(cls, folder: Path) -> "Desk":
        if (folder / "queue.json").is_file() and (folder / "index.html").is_file():
            raise EanbsError(
                f"{folder} is a queue of an earlier release. Name a new folder for the desk, and bring the queue's "
                "downloaded marks into it with: eanbs review MARKS.jsonl --model BUNDLE --out DESK"
            )
        if not (desk := cls(folder)).exists:
            claim_folder(folder, "desk")
        with desk.lock("opening"):
            if not any((folder / name).exists() for name in (POSTS, MARKS, MARKS_TABLE)):
                write_text(folder / ".gitignore", "*\n")
                for name in (MARKS, POSTS):
                    desk.create(name)
        return desk

    @classmethod
    def at(cls, folder: Path) -> "Desk":
        if not (desk := cls(folder)).exists:
            raise EanbsError(f"{folder} is not a desk. Make one with: eanbs review POSTS --model BUNDLE --out {folder}")
        return desk

    @property
    def exists(self) -> bool:
        """Whether the folder has the marker, which a copy may lack, or two desk files, since one may be foreign."""
        own_files = sum((self.folder / name).is_file() for name in (POSTS, MARKS, MARKS_TABLE))
        return own_files > 1 or (self.folder / ".eanbs-desk").is_file()

    def lock(self, job: str) -> FileLock:
        return FileLock(self.folder / f".{job}.lock")

    @property
    def scores(self) -> Path:
        """The scores of the latest addition."""
        return self.folder / "scores.parquet"

    @property
    def picture_search(self) -> Path:
        """The faiss index of the pictures. It is derived from the posts' database, so it may be deleted."""
        return self.folder / "pictures.faiss"

    def image(self, key: str) -> Path:
        """Return a file's content-addressed path, so that no user-supplied name reaches the page or the disk."""
        return self.folder / "images" / key

    def create(self, name: str) -> None:
        with atomic_path(self.folder / name) as draft, closing(self._connect(draft, "rwc")) as db:
            _migrate(db, name)
            db.execute("PRAGMA journal_mode = WAL")

    def database(self, name: str) -> sqlite3.Connection:
        """Open one database, and run its pending migrations. A lost database raises, and is never recreated."""
        path = self.folder / name
        if not path.is_file() or not path.stat().st_size:
            raise self.damaged(f"{name} is missing or empty")
        db = self._connect(path, "rw")
        if not _format_of(db):
            raise self.damaged(f"{name} is empty")
        if _format_of(db) > len(MIGRATIONS[name]):
            raise EanbsError(f"{path} has a newer format than this eanbs reads. Upgrade eanbs.")
        if _format_of(db) < len(MIGRATIONS[name]):
            log.info("Bringing %s up to date. This takes about a minute for 10,000 pictures.", path)
            with self.lock("opening"):
                _migrate(db, name)
        return db

    def connect(self) -> sqlite3.Connection:
        """Open both databases on one connection. A write locks only the one that it changes."""
        self.database(POSTS).close()
        db = self.database(MARKS)
        db.execute("ATTACH ? AS content", [f"{(self.folder / POSTS).absolute().as_uri()}?mode=rw"])
        db.execute("PRAGMA content.synchronous = FULL")
        return db

    @contextmanager
    def opened(self, name: str | None = None) -> Iterator[sqlite3.Connection]:
        """Open the database of this name, or else both."""
        with self.translating_errors(), closing(self.database(name) if name else self.connect()) as db:
            yield db

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if is_damage(error):
                raise self.damaged(str(error)) from error
            is_full = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
            advice = " Check that its disk has room." if is_full else ""
            raise EanbsError(f"The desk {self.folder} failed: {error}.{advice}") from error

    def damaged(self, cause: str) -> EanbsError:
        return EanbsError(
            f"The desk {self.folder} is damaged: {cause}. Nothing was changed. Bring it back from a backup, or from "
            f"its other files with: eanbs recover {self.folder} --model BUNDLE"
        )

    def _connect(self, path: Path, mode: Mode) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < (3, 32):
            raise EanbsError(f"A desk needs SQLite 3.32 or later, and this Python has {sqlite3.sqlite_version}.")
        db = connect(path, mode)
        db.row_factory = sqlite3.Row
        db.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 10000000;")
        db.create_function("small_copy", 1, self._small_copy)
        db.create_function("line_of", 2, lambda text, media: line_of(text, json.loads(media)))
        for function in (bands_of, searchable, person_of):
            db.create_function(function.__name__, 1, function)
        return db

    def _small_copy(self, key: str) -> bytes:
        """Return a thumbnail, or no bytes if it is unreadable, so that the desk opens. The next addition retries."""
        try:
            return with_decoded(read_file(self.image(key)), small_copy)
        except UnusableImage:
            return b""


def _migrate(db: sqlite3.Connection, name: str) -> None:
    done = _format_of(db)
    for number, script in enumerate(MIGRATIONS[name][done:], done + 1):
        db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")


def _format_of(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]
