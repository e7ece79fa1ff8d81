"""Sort a day's new items into claims, and the new claims onto cards."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from eanbs.copies.text_search import TextSearch, rows_by_value
from eanbs.copies.texts import bare_words, say_different_things, signatures, wording
from eanbs.desk.items import Item
from eanbs.desk.marks import Marks
from eanbs.desk.store import bands_of
from eanbs.post import batched

_CLAIMS_ON_A_CARD = 12


def join_earlier_claims(db: sqlite3.Connection, marks: Marks, new: Sequence[Item]) -> None:
    """Put each item that copies a marked item, or the first item of a claim, into that claim."""
    query = "SELECT item, signature FROM wordings JOIN items ON item = id WHERE key = ? AND NOT is_first"
    marked = [row for key in marks.marked_items() for row in db.execute(query, [key])]
    for items in batched(new, 4096):
        _join_their_sources(db, marks, items, _firsts_that_share_a_band(db, items) + marked)


def _firsts_that_share_a_band(db: sqlite3.Connection, items: Sequence[Item]) -> list[sqlite3.Row]:
    """Fetch only the wordings that can be copies, so that the cost does not grow with the desk."""
    signed = signatures([each for item in items for each in item.wordings])
    sharing = "SELECT item FROM bands WHERE band IN (SELECT value FROM json_each(?))"
    query = f"SELECT item, signature FROM wordings WHERE item IN ({sharing}) ORDER BY rowid"
    return db.execute(query, [bands_of(signed.tobytes())]).fetchall()


def _join_their_sources(db: sqlite3.Connection, marks: Marks, new: Sequence[Item], stored: list[sqlite3.Row]) -> None:
    known = np.frombuffer(b"".join(row["signature"] for row in stored), np.uint16)
    search = TextSearch([], known.reshape(len(stored), -1)) if stored else None

    @lru_cache(4096)
    def stored_item(id: int) -> sqlite3.Row:
        return db.execute("SELECT key, claim, text, words FROM items WHERE id = ?", [id]).fetchone()

    def sources_of(item: Item) -> Iterator[sqlite3.Row]:
        yield from db.execute("SELECT key, claim FROM items WHERE line = ? LIMIT 8", [item.line]).fetchall()
        for each in item.wordings:
            for row in search.copies(each, enough=8) if search else ():
                source = stored_item(stored[row]["item"])
                if not _differs(item, source["text"], source["words"]):
                    yield source

    for item in new:
        if sources := list(sources_of(item)):
            marked = next((source for source in sources if marks.label_of(source["key"])), None)
            item.claim, item.copy_of = (marked["claim"], marked["key"]) if marked else (sources[0]["claim"], None)


def form_new_claims(items: Sequence[Item]) -> list[Item]:
    """Let each item, the likeliest fake first, start a claim with its direct copies. Return those first items."""
    ranked = sorted(items, key=lambda item: (item.score.get("p_fake") or 0, len(item.posts)), reverse=True)
    with_wording, with_line = rows_by_value(item.wordings for item in ranked), rows_by_value([a.line] for a in ranked)
    distinct = list(with_wording)
    search, firsts = TextSearch(distinct), []
    for first in ranked:
        if first.claim:
            continue
        firsts.append(first)
        similar = (distinct[row] for each in first.wordings for row in search.copies(each))
        for row in (*with_line[first.line], *(row for each in similar for row in with_wording[each])):
            if not ranked[row].claim and not _differs(first, ranked[row].text, ranked[row].words):
                ranked[row].claim = first.id
        first.claim = first.id
    return firsts


def _differs(item: Item, text: str, words: str) -> bool:
    """Two pictures of words make one claim only if those agree, and the captions too, since one may be a denial."""
    if not item.words or not words:
        return False
    if wording(item.text) and wording(text):
        captions_differ = say_different_things(item.text, text)
    else:
        captions_differ = bare_words(item.text) != bare_words(text)
    return captions_differ or say_different_things(item.words, words)


def note_marks_made_since(db: sqlite3.Connection, marks: Marks, new: Sequence[Item]) -> None:
    """Make the new items of a claim that was marked while they were being added into copies to confirm."""
    keys = [key for key in marks.read_new() if marks.label_of(key)]
    marked = {claim: key for key in keys for (claim,) in db.execute("SELECT claim FROM items WHERE key = ?", [key])}
    copies = [(marked[item.claim], item.id) for item in new if item.claim in marked and not item.copy_of]
    db.executemany("UPDATE items SET copy_of = ? WHERE id = ?", copies)


def lay_onto_cards(firsts: Sequence[Item], items: Sequence[Item]) -> dict[int, int]:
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
        if cards[claim] == claim:  # Only a card's first claim draws others, so that no chain forms.
            card_with |= dict.fromkeys(own, claim)
    return cards


def insert_wordings(db: sqlite3.Connection, new: Sequence[Item]) -> None:
    owners = [(item.id, item.claim == item.id) for item in new for _ in item.wordings]
    signed = signatures([each for item in new for each in item.wordings])
    rows = ((*owner, signature.tobytes()) for owner, signature in zip(owners, signed, strict=True))
    db.executemany("INSERT INTO wordings VALUES (?, ?, ?)", rows)
    bands = "SELECT value, item FROM wordings, json_each(bands_of(signature)) WHERE is_first AND item >= ? ORDER BY 1"
    if new:
        db.execute(f"INSERT OR IGNORE INTO bands {bands}", [new[0].id])
