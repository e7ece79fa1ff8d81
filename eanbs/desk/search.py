"""Find items by their words, in any order, and whatever their case, accents, quotation marks or entities."""

import re
import sqlite3
import unicodedata

from eanbs.preprocessing.repair import repair
from eanbs.preprocessing.text import MAX_CHARACTERS, UNSPACED

_DROPPED = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f'’‘`ʼ]")
"""These are accents, the vowel marks of Hebrew and Arabic, and apostrophes."""
_PLAIN_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_TOKEN = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}_])[\w\u0900-\u0dff])+")
_MAX_FOUND = 1000


def searchable(text: str) -> str:
    """Reduce a text to plain words between spaces. In a script without spaces, each character is a word."""
    letters = unicodedata.normalize("NFKD", repair(text[:MAX_CHARACTERS].replace("´", "'")).casefold())
    letters = unicodedata.normalize("NFC", _DROPPED.sub("", letters)).translate(_PLAIN_LETTERS)
    return " ".join(_TOKEN.findall(letters))


def find_claims(db: sqlite3.Connection, query: str) -> list[int]:
    """Return the claims of the post with this id, and then of the newest items that have all these words."""
    found = db.execute("SELECT item FROM posts WHERE id = ? LIMIT 100", [query.strip()]).fetchall()
    # A searchable word holds no quotation mark, so a query cannot be read as anything but words.
    if phrases := " ".join(f'"{words}"*' for words in map(searchable, query.split()) if words):
        search = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
        found += db.execute(search, [phrases, _MAX_FOUND]).fetchall()
    return [db.execute("SELECT claim FROM items WHERE id = ?", tuple(row)).fetchone()[0] for row in found]
