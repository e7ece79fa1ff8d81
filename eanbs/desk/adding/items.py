"""Build items from a table's rows, and store them."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from eanbs.bundle import Manifest
from eanbs.copies.texts import wordings
from eanbs.desk.adding.gallery import Gallery
from eanbs.desk.line_keys import line_of
from eanbs.desk.storage.search import add_to_search
from eanbs.media.examiner import usable_keys
from eanbs.post import ImageProblem
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.preprocessing.text.cleaning import clean
from eanbs.sources.files.cells import read_count
from eanbs.sources.image_cells import is_url, names_in_cell
from eanbs.sources.reader import Row
from eanbs.sources.roles.dates import parse_dates
from eanbs.storage.hashing import digest, post_key

log = logging.getLogger(__name__)

SCORE_COLUMNS = ("p_fake", "verdict", "familiar", "agreement", "image_problem", "model")


class Posting(NamedTuple):
    """One of the posts for which an item stands."""

    id: str
    created_at: str
    event: str
    url: str
    reach: int | None


class Unread(NamedTuple):
    """A picture or a video that could not be read."""

    name: str
    """Its link, or else a hash that only an identical file shares."""
    problem: str


@dataclass(eq=False)
class Item:
    text: str
    files: list[sqlite3.Row]
    """Rows of the view `media`."""
    unread: list[Unread]
    score: Mapping[str, Any]
    """Empty if there is no model."""
    posts: list[Posting]
    has_own_id: bool = True
    """Whether the table supplied the id. A row number identifies a different post each day."""
    key: str = field(init=False)
    id: int = 0
    claim: int = 0
    copy_of: str | None = None
    """The key of an item with the same claim that was already marked when this one came."""

    def __post_init__(self) -> None:
        names = [*self.file_keys, *(each.name for each in self.unread)]
        self.key = post_key(self.text, " ".join(names))

    @property
    def file_keys(self) -> list[str]:
        return [file["key"] for file in self.files]

    @property
    def pictures(self) -> list[str]:
        """For each file, the key of its group of near-duplicates."""
        return [file["picture"] for file in self.files]

    @property
    def words(self) -> str:
        return self.files[0]["words"] if self.files else ""

    @cached_property
    def wordings(self) -> list[str]:
        return wordings(self.text, self.words)

    @property
    def media(self) -> list[str]:
        return [*(file["name"] for file in self.files), *(each.name for each in self.unread)]

    @cached_property
    def line(self) -> str:
        return line_of(self.text, self.media)


def items_of(rows: Sequence[Row], scores: Sequence[Mapping[str, Any]], gallery: Gallery) -> list[Item]:
    """Store the rows' files, and return an item for each row."""
    keys = usable_keys((row.images for row in rows), gallery.add_file)
    gallery.record_new_files()
    dates, problem = parse_dates([row.cells.get("created_at", "") for row in rows])
    if problem:
        log.warning("Some posts are shown without a date: %s", problem)
    items = []
    for row, score, date in zip(rows, scores, dates, strict=True):
        event, url, reach = (row.cells.get(role, "") for role in ("event", "url", "reach"))
        post = Posting(row.id, date.isoformat() if date else "", event, url, read_count(reach))
        files = list(map(gallery.file, keys[row.images]))
        items.append(Item(row.text, files, list(_unread(row, gallery)), score, [post], "id" in row.cells))
    return items


def _unread(row: Row, gallery: Gallery) -> Iterator[Unread]:
    """Yield a row's unreadable media. A missing file is keyed by its post, since its name is no sign of content."""
    cell = row.cells.get("image", "")
    links = filter(is_url, names_in_cell(cell) if ImageProblem.URL in row.images else ())
    for file in row.images:
        content, problem = (None, file) if isinstance(file, ImageProblem) else gallery.unusable.get(file, (None, None))
        if problem:
            link = next(links, None) if problem is ImageProblem.URL else None
            yield Unread(link or content or digest(ascii((row.id, cell)).encode()), problem.value)


def merge_repeats(items: Sequence[Item]) -> list[Item]:
    by_key: dict[str, Item] = {}
    for item in items:
        if by_key.setdefault(item.key, item) is not item:
            by_key[item.key].posts += item.posts
    return list(by_key.values())


def recognise(db: sqlite3.Connection, items: Sequence[Item]) -> list[Item]:
    """Fill in the ids and claims of stored items. Assign ids to the others, and return those."""
    last_id, new = db.execute("SELECT coalesce(max(id), 0) FROM items").fetchone()[0], []
    for item in items:
        if row := db.execute("SELECT id, claim, copy_of FROM items WHERE key = ?", [item.key]).fetchone():
            item.id, item.claim, item.copy_of = row
        else:
            new.append(item)
            item.id = last_id + len(new)
    return new


def insert_items(db: sqlite3.Connection, new: Sequence[Item]) -> None:
    query = "INSERT INTO items (id, key, claim, line, copy_of, words, text, files, pictures, unread) VALUES "
    for item in new:
        media = map(json.dumps, (item.file_keys, item.pictures, item.unread))
        values = [item.id, item.key, item.claim, item.line, item.copy_of, item.words, item.text, *media]
        db.execute(f"{query} (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        db.executemany("INSERT OR IGNORE INTO showings VALUES (?, ?)", ((each, item.id) for each in item.pictures))
        add_to_search(db, item.id)


def note_ignored_pictures(db: sqlite3.Connection, items: Sequence[Item], manifest: Manifest) -> None:
    """Flag the items whose score ignores their picture, so that their cards can say so."""
    for item in items:
        if item.files and item.score:
            has_text = bool(clean(with_words(item.text, item.words), manifest.inputs.cleaning))
            is_ignored = not manifest.looks_at_picture(has_text)
            db.execute("UPDATE items SET picture_ignored = ? WHERE id = ?", [is_ignored, item.id])


def update_items(db: sqlite3.Connection, items: Sequence[Item], day: str) -> list[Item]:
    """Store the items' latest scores and posts, and return those that have gained a post."""
    settings = ", ".join(f"{name} = :{name}" for name in SCORE_COLUMNS)
    db.executemany(
        f"UPDATE items SET {settings} WHERE id = :id", ({**item.score, "id": item.id} for item in items if item.score)
    )
    store = """
        INSERT INTO posts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (item, id, created_at) DO
        UPDATE SET event = excluded.event, url = excluded.url, reach = excluded.reach, day = max(day, excluded.day)
    """
    count, grown = "SELECT count(*) FROM posts WHERE item = ?", []
    for item in items:
        (before,) = db.execute(count, [item.id]).fetchone()
        db.executemany(store, ((item.id, *post, day) for post in item.posts))
        if not before or db.execute(count, [item.id]).fetchone()[0] > before:
            grown.append(item)
    return grown
