"""Take items off a desk, and leave their claims and cards whole."""

import sqlite3
from collections.abc import Iterable

from eanbs.desk.storage.search import remove_from_search

_TRACES = (
    "INSERT OR IGNORE INTO removed VALUES (:key)",
    """DELETE FROM bands WHERE item = :id AND band IN (
        SELECT value FROM wordings, json_each(bands_of(signature)) WHERE item = :id
    )""",
    "DELETE FROM wordings WHERE item = :id",
    "DELETE FROM showings WHERE item = :id AND picture IN (SELECT value FROM json_each(:pictures))",
    "DELETE FROM posts WHERE item = :id",
    "DELETE FROM items WHERE id = :id",
    "UPDATE items SET copy_of = NULL WHERE claim = :claim AND copy_of = :key",
)


def remove_items(db: sqlite3.Connection, ids: Iterable[int]) -> None:
    for id in sorted(ids, reverse=True):
        item = db.execute("SELECT id, key, claim, pictures FROM items WHERE id = ?", [id]).fetchone()
        remove_from_search(db, id)
        for statement in _TRACES:
            db.execute(statement, dict(item))
        if item["claim"] == id:
            _hand_on_claim(db, id)


def _hand_on_claim(db: sqlite3.Connection, claim: int) -> None:
    """A claim is named by its first item, and a card by its first claim."""
    (heir,) = db.execute("SELECT min(id) FROM items WHERE claim = ?", [claim]).fetchone()
    if heir:
        db.execute("UPDATE items SET claim = ? WHERE claim = ?", [heir, claim])
        db.execute("UPDATE claims SET id = ?, why = NULL, matches = NULL WHERE id = ?", [heir, claim])
    else:
        db.execute("DELETE FROM claims WHERE id = ?", [claim])
    (first,) = db.execute("SELECT min(id) FROM claims WHERE card = ?", [claim]).fetchone()
    db.execute("UPDATE claims SET card = ? WHERE card = ?", [heir or first, claim])
