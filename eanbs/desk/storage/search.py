"""Find items by their words, in any order, and whatever their case, accents, quotation marks or entities."""

import sqlite3

from eanbs.preprocessing.folding import folded_words
from eanbs.preprocessing.repair import repair
from eanbs.preprocessing.text import MAX_CHARACTERS

_MAX_FOUND = 1000


def searchable(text: str) -> str:
    """Reduce a text to plain words between spaces."""
    return " ".join(folded_words(repair(text[:MAX_CHARACTERS].replace("´", "'"))))


def files_of(db: sqlite3.Connection, item: int) -> list[sqlite3.Row]:
    query = "SELECT media.* FROM items, json_each(items.files) AS own CROSS JOIN media ON media.key = own.value"
    return db.execute(f"{query} WHERE items.id = ? ORDER BY own.key", [item]).fetchall()


def all_words(db: sqlite3.Connection, item: int) -> list[str]:
    """Return an item's text, and the words in each of its pictures."""
    (text,) = db.execute("SELECT text FROM items WHERE id = ?", [item]).fetchone()
    return [text, *(file["words"] for file in files_of(db, item))]


def add_to_search(db: sqlite3.Connection, item: int) -> None:
    db.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", [item, _searched(db, item)])


def remove_from_search(db: sqlite3.Connection, item: int) -> None:
    db.execute("INSERT INTO search (search, rowid, words) VALUES ('delete', ?, ?)", [item, _searched(db, item)])


def _searched(db: sqlite3.Connection, item: int) -> str:
    return " ".join(map(searchable, all_words(db, item)))


def find_items(db: sqlite3.Connection, query: str) -> list[int]:
    """Return the items of the post with this id, and then the newest that have all these words."""
    found = db.execute("SELECT item FROM posts WHERE id = ? LIMIT 100", [query.strip()]).fetchall()
    # A searchable word holds no quotation mark, so a query cannot be read as anything but words.
    if phrases := " ".join(f'"{words}"*' for words in map(searchable, query.split()) if words):
        search = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
        found += db.execute(search, [phrases, _MAX_FOUND]).fetchall()
    return list(dict.fromkeys(item for (item,) in found))
