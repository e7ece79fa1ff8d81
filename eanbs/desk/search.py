"""Find items by their words, in any order, and whatever their case, accents, quotation marks or entities."""

import sqlite3

from eanbs.preprocessing.folding import folded_words
from eanbs.preprocessing.repair import repair
from eanbs.preprocessing.text import MAX_CHARACTERS

_MAX_FOUND = 1000


def searchable(text: str) -> str:
    """Reduce a text to plain words between spaces."""
    return " ".join(folded_words(repair(text[:MAX_CHARACTERS].replace("´", "'"))))


def find_claims(db: sqlite3.Connection, query: str) -> list[int]:
    """Return the claims of the post with this id, and then of the newest items that have all these words."""
    found = db.execute("SELECT item FROM posts WHERE id = ? LIMIT 100", [query.strip()]).fetchall()
    # A searchable word holds no quotation mark, so a query cannot be read as anything but words.
    if phrases := " ".join(f'"{words}"*' for words in map(searchable, query.split()) if words):
        search = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
        found += db.execute(search, [phrases, _MAX_FOUND]).fetchall()
    return [db.execute("SELECT claim FROM items WHERE id = ?", tuple(row)).fetchone()[0] for row in found]
