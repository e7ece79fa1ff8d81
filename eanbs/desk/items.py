"""The items that a table of posts brings to a desk."""

import json
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from eanbs.copies.texts import bare_words, wordings
from eanbs.desk.gallery import Gallery
from eanbs.desk.search import searchable
from eanbs.hashing import digest, post_key
from eanbs.preprocessing.text import clean
from eanbs.sources.cells import read_count
from eanbs.sources.dates import parse_dates
from eanbs.sources.image_cells import MAX_IMAGES
from eanbs.sources.reader import Row

log = logging.getLogger(__name__)

SCORE_COLUMNS = ("p_fake", "verdict", "familiar", "agreement", "image_problem", "model")


@dataclass(eq=False)
class Item:
    key: str
    text: str
    files: list[str]
    pictures: list[str]
    """For each file, the name that it shares with its copies."""
    words: str
    score: Mapping[str, Any]
    """It is empty if there is no model."""
    posts: list[tuple[str, str, str, str, int | None]] = field(default_factory=list)
    """The id, date, event, link and reach of each."""
    id: int = 0
    claim: int = 0
    copy_of: str | None = None
    """The key of an item with the same claim that was already marked when this one came."""

    def add_files(self, files: Sequence[str], pictures: Sequence[str]) -> None:
        """Posts with the same text and first picture may differ in their other pictures."""
        for file, picture in zip(files, pictures, strict=True):
            if file not in self.files and len(self.files) < MAX_IMAGES:
                self.files.append(file)
                self.pictures.append(picture)

    @cached_property
    def wordings(self) -> list[str]:
        return wordings(self.text, self.words)

    @cached_property
    def line(self) -> str:
        """Name what a card shows as one line: the same words and pictures, whatever the links and the mentions."""
        words = bare_words(self.text) or clean(self.text) or ("" if self.files else self.text)
        return digest(ascii((words, self.pictures, bare_words(self.words) if self.words else "")).encode())[:16]


def gather_items(
    rows: Sequence[Row], files: Sequence[list[str]], scores: Sequence[Mapping[str, Any]], gallery: Gallery
) -> list[Item | None]:
    """Return each row's item, which its repeats share. A row with nothing to show has none."""
    dates, problem = parse_dates([row.cells.get("created_at", "") for row in rows])
    if problem:
        log.warning("Some posts are shown without a date: %s", problem)
    by_key: dict[str, Item] = {}
    items: list[Item | None] = []
    for row, keys, score, date in zip(rows, files, scores, dates, strict=True):
        if not row.text.strip() and not keys:
            items.append(None)
            continue
        if (key := post_key(row.text, keys[0] if keys else None)) not in by_key:
            by_key[key] = Item(key, row.text, [], [], gallery.file(keys[0])["words"] if keys else "", score)
        by_key[key].add_files(keys, [gallery.file(file)["picture"] for file in keys])
        event, url, reach = (row.cells.get(role, "") for role in ("event", "url", "reach"))
        by_key[key].posts.append((row.id, date.isoformat() if date else "", event, url, read_count(reach)))
        items.append(by_key[key])
    return items


def recognise(db: sqlite3.Connection, items: Sequence[Item]) -> list[Item]:
    """Give the items that the desk has their ids and claims. Number the others, and return them."""
    last_id, new = db.execute("SELECT coalesce(max(id), 0) FROM items").fetchone()[0], []
    for item in items:
        if row := db.execute("SELECT * FROM items WHERE key = ?", [item.key]).fetchone():
            item.id, item.claim, item.copy_of = row["id"], row["claim"], row["copy_of"]
            item.add_files(json.loads(row["files"]), json.loads(row["pictures"]))
        else:
            new.append(item)
            item.id = last_id + len(new)
    return new


def insert_items(db: sqlite3.Connection, new: Sequence[Item]) -> None:
    db.executemany(
        "INSERT INTO items (id, key, claim, line, copy_of, files, pictures, words, text) VALUES (?,?,?,?,?,?,?,?,?)",
        (
            (a.id, a.key, a.claim, a.line, a.copy_of, json.dumps(a.files), json.dumps(a.pictures), a.words, a.text)
            for a in new
        ),
    )
    for item in new:
        searched = " ".join(map(searchable, all_words(db, item.id)))
        db.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", [item.id, searched])


def all_words(db: sqlite3.Connection, item: int) -> list[str]:
    """Return an item's text, and the words in each of its pictures."""
    (text,) = db.execute("SELECT text FROM items WHERE id = ?", [item]).fetchone()
    return [text, *(file["words"] for file in files_of(db, item))]


def files_of(db: sqlite3.Connection, item: int) -> list[sqlite3.Row]:
    query = "SELECT files.* FROM items, json_each(items.files) AS own JOIN files ON files.key = own.value"
    return db.execute(f"{query} WHERE items.id = ? ORDER BY own.key", [item]).fetchall()


def update_items(db: sqlite3.Connection, items: Sequence[Item]) -> list[Item]:
    """Store the items' latest scores, files and posts, and return those that have gained a post."""
    settings = ", ".join(f"{name} = :{name}" for name in SCORE_COLUMNS)
    db.executemany(f"UPDATE items SET {settings} WHERE id = :id", ({**a.score, "id": a.id} for a in items if a.score))
    files = ((json.dumps(a.files), json.dumps(a.pictures), a.id) for a in items if len(a.files) > 1)
    db.executemany("UPDATE items SET files = ?, pictures = ? WHERE id = ?", files)
    grown = []
    for item in items:
        count = "SELECT count(*) FROM posts WHERE item = ?"
        (before,) = db.execute(count, [item.id]).fetchone()
        db.executemany("REPLACE INTO posts VALUES (?, ?, ?, ?, ?, ?)", ((item.id, *post) for post in item.posts))
        if not before or db.execute(count, [item.id]).fetchone()[0] > before:
            grown.append(item)
    return grown
