"""Cluster a day's new items into claims, and group the new claims into cards."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from eanbs.copies.minhash import TextSearch, bands_of, rows_by_value, signatures
from eanbs.copies.texts import captions_differ, differ_in_content, have_distinct_passages
from eanbs.desk.adding.items import Item
from eanbs.desk.storage.marks import Marks
from eanbs.post import batched

_CLAIMS_ON_A_CARD = 12


_SOURCE = """
SELECT key, claim, line, text, items.files, pictures, unread, items.words, words_problem, first_file AS file
FROM items LEFT JOIN (SELECT key AS first_file, words_problem FROM files)
ON first_file = json_extract(items.files, '$[0]')
"""
_SHARING_A_BAND = """
SELECT item, signature FROM wordings CROSS JOIN items ON id = item
WHERE item IN (SELECT item FROM bands WHERE band IN (SELECT value FROM json_each(?)))
AND (id = claim OR is_marked(key)) ORDER BY wordings.rowid
"""


def join_earlier_claims(db: sqlite3.Connection, marks: Marks, new: Sequence[Item]) -> None:
    """Put each item that copies a marked item, or the first item of a claim, into that claim."""
    for items in batched(new, 4096):
        # Fetch only the signatures that share an LSH band, so that the cost does not grow with the desk.
        signed = signatures([wording for item in items for wording in item.wordings])
        _join_their_sources(db, marks, items, db.execute(_SHARING_A_BAND, [bands_of(signed.tobytes())]).fetchall())


def _join_their_sources(db: sqlite3.Connection, marks: Marks, new: Sequence[Item], stored: list[sqlite3.Row]) -> None:
    known = np.frombuffer(b"".join(row["signature"] for row in stored), np.uint16)
    search = TextSearch([], known.reshape(len(stored), -1)) if stored else None

    @lru_cache(4096)
    def stored_item(id: int) -> sqlite3.Row:
        return db.execute(f"{_SOURCE} WHERE id = ?", [id]).fetchone()

    def sources_of(item: Item) -> Iterator[sqlite3.Row]:
        """Yield the stored items that this one copies. A same-line match wins, since a near one may be a debunk."""
        if same := db.execute(f"{_SOURCE} WHERE line = ? LIMIT 8", [item.line]).fetchall():
            yield from same
            return
        for each in item.wordings:
            for row in search.copies(each, enough=8) if search else ():
                source = stored_item(stored[row]["item"])
                if not _differs(item, source["text"], source["file"], source):
                    yield source

    for item in new:
        if sources := list(sources_of(item)):
            marked = next(
                (source for source in sources if marks.label_of(source["key"]) and _shows_no_other(item, source)), None
            )
            item.claim, item.copy_of = (marked["claim"], marked["key"]) if marked else (sources[0]["claim"], None)


def _shows_no_other(item: Item, source: sqlite3.Row) -> bool:
    """Tell whether an item adds no media to its source's, or is one screenshot. Other media need a new review."""
    theirs = {*json.loads(source["files"]), *json.loads(source["pictures"])}
    theirs |= {name for name, _ in json.loads(source["unread"] or "[]")}
    is_a_screenshot = len(item.files) == 1 and not item.files[0]["is_video"] and bool(item.words)
    own = [file["key" if file["is_video"] else "picture"] for file in item.files] + [each.name for each in item.unread]
    return theirs.issuperset(own) or (is_a_screenshot and not item.unread)


def form_new_claims(items: Sequence[Item]) -> list[Item]:
    """Cluster greedily: each free item, by descending `p_fake`, takes its direct copies. Return the first items."""
    ranked = sorted(items, key=lambda item: (item.score.get("p_fake") or 0, len(item.posts)), reverse=True)
    with_wording = rows_by_value(item.wordings for item in ranked)
    with_line = rows_by_value([item.line] for item in ranked)
    distinct = list(with_wording)
    search, firsts = TextSearch(distinct), []
    for first in ranked:
        if first.claim:
            continue
        firsts.append(first)
        similar = (distinct[row] for wording in first.wordings for row in search.copies(wording))
        for row in (*with_line[first.line], *(row for each in similar for row in with_wording[each])):
            other = ranked[row]
            file = other.files[0] if other.files else None
            if not other.claim and not _differs(first, other.text, file["key"] if file else None, file):
                other.claim = first.id
        first.claim = first.id
    return firsts


def _differs(item: Item, text: str, file: str | None, read: sqlite3.Row | None) -> bool:
    """Tell whether two posts with OCR text differ in that text or in their captions, since a caption may deny it.

    `read` has the `words` and the `words_problem` of the other post's first `file`.
    """
    if not item.words or not read or not read["words"]:
        return False
    if (differ := captions_differ(item.text, text)) or file == item.file_keys[0]:
        return differ
    is_partly_read = bool(item.files[0]["words_problem"] or read["words_problem"])
    return (
        is_partly_read
        or differ_in_content(item.words, read["words"])
        or have_distinct_passages(item.words, read["words"])
    )


def note_marks_made_since(db: sqlite3.Connection, marks: Marks, new: Sequence[Item]) -> None:
    """Set `copy_of` on the new items whose claim was marked during this addition, so that they await confirmation."""
    for item in (each for each in new if each.claim < new[0].id and not each.copy_of):
        first = db.execute(f"{_SOURCE} WHERE id = ?", [item.claim]).fetchone()
        if marks.label_of(first["key"]) and _shows_no_other(item, first):
            db.execute("UPDATE items SET copy_of = ? WHERE id = ?", [first["key"], item.id])


def assign_cards(firsts: Sequence[Item], items: Sequence[Item]) -> dict[int, int]:
    """Map each new claim to its card, which is that of the first claim that has one of its pictures."""
    pictures: dict[int, list[str]] = {first.id: [] for first in firsts}
    for item in items:
        pictures.get(item.claim, []).extend(item.pictures)
    cards: dict[int, int] = {}
    card_with: dict[str, int] = {}
    sizes: Counter[int] = Counter()
    for claim, own in pictures.items():
        sharing = (card_with[picture] for picture in own if picture in card_with)
        cards[claim] = next((card for card in sharing if sizes[card] < _CLAIMS_ON_A_CARD), claim)
        sizes[cards[claim]] += 1
        if cards[claim] == claim:  # Only a card's first claim attracts others, which prevents chaining.
            card_with |= dict.fromkeys(own, claim)
    return cards


def insert_wordings(db: sqlite3.Connection, new: Sequence[Item]) -> None:
    owners = [item.id for item in new for _ in item.wordings]
    signed = signatures([wording for item in new for wording in item.wordings])
    db.executemany(
        "INSERT INTO wordings (item, signature) VALUES (?, ?)",
        zip(owners, map(np.ndarray.tobytes, signed), strict=True),
    )
    bands = "SELECT value, item FROM wordings, json_each(bands_of(signature)) WHERE item >= ? ORDER BY 1"
    if new:
        db.execute(f"INSERT OR IGNORE INTO bands {bands}", [new[0].id])
