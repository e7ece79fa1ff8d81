"""Deduplicate a post that is added again with more or fewer of its pictures. The fuller version is kept."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from eanbs.desk.adding.items import Item
from eanbs.desk.storage.marks import Marks
from eanbs.desk.storage.removal import remove_items

_SAME_POST = """
SELECT posts.rowid, item, key, files, unread FROM posts CROSS JOIN items ON items.id = item
WHERE posts.id = :id AND text = :text AND key != :key AND (:has_own_id OR day = :day)
AND (created_at IN ('', :created_at) OR :created_at = '')
"""

Successors = dict[str, str]
"""Maps the key of each item that lost a post to the key of the item that now has it."""


@dataclass(frozen=True)
class _Media:
    files: set[str]
    has_unread: bool

    @classmethod
    def stored(cls, item: sqlite3.Row) -> "_Media":
        return cls(set(json.loads(item["files"])), bool(json.loads(item["unread"] or "[]")))

    def is_fuller_than(self, other: "_Media") -> bool:
        return self.files > other.files or (self.files == other.files and self.has_unread and not other.has_unread)


def replace_earlier_versions(
    db: sqlite3.Connection, marks: Marks, items: Sequence[Item], day: str
) -> tuple[list[Item], Successors]:
    """Remove the posts that these items replace, and return the items that are to be added."""
    wanted, successors, emptied = [], Successors(), set()
    for item in items:
        values = {"text": item.text, "key": item.key, "has_own_id": item.has_own_id, "day": day}
        versions = db.execute(_SAME_POST, values | item.posts[0]._asdict()).fetchall()
        own = _Media(set(item.file_keys), bool(item.unread))
        # Versions with conflicting labels are not merged, so that the post keeps the label that was meant for it.
        labels = {marks.label_of(key) for key in (item.key, *(each["key"] for each in versions))} if versions else set()
        if len(labels - {None}) > 1 or any(_Media.stored(earlier).is_fuller_than(own) for earlier in versions):
            continue
        wanted.append(item)
        for earlier in versions:
            theirs = _Media.stored(earlier)
            # A desk of 0.3.0 keyed an item by its first picture alone.
            if own.is_fuller_than(theirs) or (earlier["unread"] is None and own.files == theirs.files):
                db.execute("DELETE FROM posts WHERE rowid = ?", [earlier["rowid"]])
                successors[earlier["key"]] = item.key
                emptied.add(earlier["item"])
                transfer_marks(marks, {earlier["key"]: item.key})
    remove_items(db, (id for id in emptied if not db.execute("SELECT 1 FROM posts WHERE item = ?", [id]).fetchone()))
    db.executemany("UPDATE removed SET successor = ? WHERE key = ?", ((new, old) for old, new in successors.items()))
    return wanted, successors


def transfer_marks(marks: Marks, successors: Successors) -> None:
    marks.import_marks((new, mark) for old, new in successors.items() for mark in marks.standing(old))
