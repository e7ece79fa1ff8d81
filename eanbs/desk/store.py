"""A desk's folder, and its database of posts.

An *item* is a text with a picture, and stands for all the posts that repeat it. A *claim* is a first item with the
items that copy its words. A *card* is a claim with the claims of its day that share only a picture with it.

The marks are in a database of their own, so that adding a day never keeps a mark waiting.
"""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from eanbs.desk.search import searchable
from eanbs.errors import EanbsError
from eanbs.files import claim_folder, write_text
from eanbs.media.stills import small_copy
from eanbs.post import UnusableImage
from eanbs.preprocessing.image_bytes import read_file
from eanbs.preprocessing.images import with_decoded

log = logging.getLogger(__name__)

MARKS_TABLE = "marks.jsonl"

_POSTS_1 = """
CREATE TABLE days (day TEXT PRIMARY KEY, budget INTEGER, text_encoder TEXT, copy_encoder TEXT);
CREATE TABLE files (key TEXT PRIMARY KEY, picture TEXT, words TEXT);
CREATE TABLE stills (number INTEGER PRIMARY KEY, key TEXT, file TEXT, words TEXT, embedding BLOB);
CREATE INDEX stills_by_file ON stills (file);
CREATE TABLE items (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, claim INTEGER, line TEXT, copy_of TEXT,
    p_fake REAL, verdict TEXT, familiar INTEGER, agreement REAL, image_problem TEXT, model TEXT,
    files TEXT, pictures TEXT, words TEXT, text TEXT, seen TEXT
);
CREATE INDEX items_by_claim ON items (claim, key, copy_of);
CREATE INDEX items_by_line ON items (line);
CREATE TABLE wordings (item INTEGER, is_first INTEGER, signature BLOB);
CREATE INDEX wordings_by_item ON wordings (item);
CREATE TABLE posts (
    item INTEGER, id TEXT, created_at TEXT, event TEXT, url TEXT, reach INTEGER, UNIQUE (item, id, created_at)
);
CREATE INDEX posts_by_id ON posts (id);
CREATE TABLE claims (
    id INTEGER PRIMARY KEY, card INTEGER, day TEXT, posts INTEGER, reach INTEGER, prior REAL, priority REAL,
    matches TEXT, why TEXT, text_encoder TEXT, vector BLOB
);
CREATE INDEX claims_by_card ON claims (card);
CREATE INDEX claims_by_priority ON claims (day, priority, card);
CREATE VIRTUAL TABLE search USING fts5 (words, content = '', tokenize = 'ascii', prefix = '1 2');
"""

_POSTS_2 = """
ALTER TABLE stills ADD COLUMN jpeg BLOB;
UPDATE stills SET jpeg = small_copy(key);
CREATE INDEX stills_without_a_copy ON stills (number) WHERE jpeg = x'';
CREATE INDEX stills_by_key ON stills (key);
CREATE TABLE bands (band INTEGER, item INTEGER, PRIMARY KEY (band, item)) WITHOUT ROWID;
INSERT OR IGNORE INTO bands SELECT value, item FROM wordings, json_each(bands_of(signature)) WHERE is_first;
"""

_POSTS_3 = """
ALTER TABLE files ADD COLUMN words_problem TEXT;
CREATE TABLE indexes (path TEXT PRIMARY KEY, version TEXT);
INSERT INTO search (search) VALUES ('delete-all');
INSERT INTO search (rowid, words) SELECT id, searchable(text) || ' ' || coalesce(
    (SELECT group_concat(searchable(files.words), ' ') FROM json_each(items.files) AS own
    JOIN files ON files.key = own.value), ''
) FROM items;
"""

_MARKS_1 = """
CREATE TABLE marks (id INTEGER PRIMARY KEY, item TEXT, label TEXT, who TEXT, at TEXT, settles INTEGER);
CREATE INDEX marks_by_item ON marks (item);
"""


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
        if not cls(folder).exists:
            claim_folder(folder, "desk")
            write_text(folder / ".gitignore", "*\n")
        return cls(folder)

    @property
    def exists(self) -> bool:
        return (self.folder / "posts.sqlite").is_file()

    def image(self, key: str) -> Path:
        """Files are named by their content, so no name of the user's reaches the page or the disk."""
        return self.folder / "images" / key

    def posts(self) -> sqlite3.Connection:
        return self._connect("posts.sqlite", [_POSTS_1, _POSTS_2, _POSTS_3])

    def marks(self) -> sqlite3.Connection:
        return self._connect("marks.sqlite", [_MARKS_1])

    @contextmanager
    def opened(self) -> Iterator[tuple[sqlite3.Connection, sqlite3.Connection]]:
        """Yield the databases of posts and of marks, and name the desk if one of them fails."""
        try:
            with closing(self.posts()) as posts, closing(self.marks()) as marks:
                yield posts, marks
        except sqlite3.DatabaseError as error:
            remedy = "Make room on its disk, or bring it back from a backup if it is damaged."
            raise EanbsError(f"The desk {self.folder} failed: {error}. {remedy}") from error

    def _connect(self, name: str, migrations: list[str]) -> sqlite3.Connection:
        """Open a database, and run the migrations that it lacks. Its format is the number of those that it has had."""
        db = sqlite3.connect(self.folder / name, timeout=10, check_same_thread=False)
        db.row_factory = sqlite3.Row
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 10000000;")
        if _format_of(db) > len(migrations):
            raise EanbsError(f"{self.folder / name} has a newer format than this eanbs reads. Upgrade eanbs.")
        db.create_function("small_copy", 1, self._small_copy)
        db.create_function("bands_of", 1, bands_of)
        db.create_function("searchable", 1, searchable)
        if _format_of(db) < len(migrations):
            with FileLock(self.folder / ".migrating.lock"):
                if done := _format_of(db):
                    log.info("Bringing %s up to date. This takes about a minute for 10,000 pictures.", self.folder)
                for number, script in enumerate(migrations[done:], done + 1):
                    db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
        return db

    def _small_copy(self, key: str) -> bytes:
        """A picture that cannot be read now must not keep the desk from opening. The next addition tries it again."""
        try:
            return with_decoded(read_file(self.image(key)), small_copy)
        except UnusableImage:
            return b""


def bands_of(signatures: bytes) -> str:
    """List the bands of some wordings' signatures as JSON. A wording shares at least one with each of its copies."""
    return json.dumps(np.frombuffer(signatures, "<i8").tolist())


def _format_of(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]
