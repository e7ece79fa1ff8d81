"""Full-text search of items, which ignores word order, case, accents, quotation marks and HTML entities."""

import re
import sqlite3
import unicodedata
from itertools import pairwise

from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS, UNSPACED
from eanbs.preprocessing.text.repair import repair
from eanbs.preprocessing.text.words import folded_words

_MAX_FOUND = 1000
_PREFIXES = {"ARABIC": ["و", "ف", "ب", "ل", "ك", "وب", "ول"], "HEBREW": [*"והבלמשכ", "וה", "שה"]}
"""These scripts write "and", "with" and the like as a part of the next word."""


def searchable(text: str) -> str:
    """Normalise a text to space-separated words, followed by its emoji."""
    text = repair(text[:MAX_CHARACTERS].replace("´", "'"))
    emoji = () if text.isascii() else (char for char in text if unicodedata.category(char) in ("So", "Cn"))
    return " ".join([*folded_words(text), *emoji])


def spellings_of(query: str) -> list[list[str]]:
    """Parse a query into parts that must all match, each a list of alternative phrases."""
    parts = []
    for piece in re.findall(rf"[{UNSPACED}]+|[^\s{UNSPACED}]+", query):
        words = searchable(piece).split()
        if len(words) > 2 and re.match(f"[{UNSPACED}]", piece):
            # The script has no word boundaries, so each character need only match in one of its bigrams.
            pairs = list(map(" ".join, pairwise(words)))
            parts += [pairs[max(at - 1, 0) : at + 1] for at in range(len(words))]
        elif words:
            letters = " ".join(word for word in words if word[0].isalnum())
            prefixes = _PREFIXES.get(unicodedata.name(words[0][0], "").partition(" ")[0], [])
            parts += [[letters, *(searchable(prefix + letters) for prefix in prefixes)]] if letters else []
            parts += [[word] for word in words if not word[0].isalnum()]
    return parts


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
    # A normalised word has no quotation mark, so a query cannot inject FTS5 syntax.
    parts = (" OR ".join(f'"{phrase}"*' for phrase in part) for part in spellings_of(query))
    if phrases := " AND ".join(f"({part})" for part in parts):
        search = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
        found += db.execute(search, [phrases, _MAX_FOUND]).fetchall()
    return list(dict.fromkeys(item for (item,) in found))


def stills_of(db: sqlite3.Connection, file: str) -> list[sqlite3.Row]:
    """Return the keys and embeddings of a file's stills. `StillStore.of_file` would read their JPEGs too."""
    return db.execute("SELECT key, embedding FROM stills WHERE file = ? ORDER BY number", [file]).fetchall()
