"""A card, and a list's entry for it, as the page gets them."""

import json
import re
import sqlite3
from collections.abc import Container
from dataclasses import asdict
from typing import Any

from eanbs.desk import reasons
from eanbs.desk.board import Board
from eanbs.desk.items import files_of
from eanbs.desk.progress import STATES
from eanbs.preprocessing.text import MAX_CHARACTERS

MAX_ITEMS = 3000
"""A card shows this many at once, the unmarked first. The others follow once those are marked."""
_MAX_POSTS = 1000
_WEB_LINK = re.compile(r"https?://[^\s]+", re.IGNORECASE)

Json = dict[str, Any]


def describe_entry(board: Board, card: int) -> Json:
    first = board.db.execute("SELECT key, substr(text, 1, 160), words FROM items WHERE id = ?", [card]).fetchone()
    marks = board.marks.standing(first["key"])
    return {
        "id": card,
        "text": first[1].strip() or first["words"][:160],
        "state": board.progress.state_of_card(card),
        "marks": [{"who": mark.who, "label": mark.label} for mark in marks],
    }


def describe_card(board: Board, card: int, who: str, found: Container[int] = ()) -> Json | None:
    """The first claim is the one to mark: one that a search has `found`, or else one that is not finished."""
    rows = board.db.execute("SELECT * FROM claims WHERE card = ? ORDER BY priority DESC", [card]).fetchall()
    if not rows:
        return None
    claims = [_describe_claim(board, row, who, MAX_ITEMS if row["id"] == card else MAX_ITEMS // 10) for row in rows]
    claims.sort(key=lambda claim: (claim["id"] not in found, STATES.index(claim["state"]), claim["id"] != card))
    return {"id": card, "state": claims[0]["state"], "claims": claims}


def _describe_claim(board: Board, claim: sqlite3.Row, who: str, limit: int) -> Json:
    members = board.db.execute("SELECT id, key, copy_of FROM items WHERE claim = ? ORDER BY id", [claim["id"]])
    states = {id: board.progress.state_of_item(key, copy_of) for id, key, copy_of in members.fetchall()}
    shown = sorted(states, key=lambda id: (STATES.index(states[id]), id != claim["id"]))[:limit]
    items = [_item(board, id) for id in shown]
    first = _item(board, claim["id"])
    seen = [json.loads(item["seen"]) for item in (first, *items[:50]) if item["seen"]]
    return {
        "id": claim["id"],
        "state": states[shown[0]],
        "heading": reasons.heading(first),
        "verdict": first["verdict"],
        "reasons": reasons.reasons(claim, first, board.correction(claim["id"])),
        "items": [_describe_item(board, item, who) | {"state": states[item["id"]]} for item in items],
        "matches": [_describe_match(match) for match in json.loads(claim["matches"] or "[]")[:3]],
        "seen": {kind: sighting for each in reversed(seen) for kind, sighting in each.items()},
        "same_picture": _marked_with_its_picture(board, first, claim["card"]),
    }


def _item(board: Board, id: int) -> sqlite3.Row:
    return board.db.execute("SELECT * FROM items WHERE id = ?", [id]).fetchone()


def _describe_item(board: Board, item: sqlite3.Row, who: str) -> Json:
    db, marks, key = board.db, board.marks, item["key"]
    posts = db.execute("SELECT * FROM posts WHERE item = ? ORDER BY created_at", [item["id"]]).fetchall()
    files = files_of(db, item["id"])
    stills = "SELECT key FROM stills WHERE file = ? ORDER BY number"
    return {
        "key": key,
        "line": item["line"],
        "text": item["text"][:MAX_CHARACTERS],
        "words": " … ".join(file["words"] for file in files if file["words"]),
        "words_problem": next((file["words_problem"] for file in files if file["words_problem"]), None),
        "stills": [row[0] for file in json.loads(item["files"]) for row in db.execute(stills, [file]).fetchall()],
        "count": len(posts),
        "posts": [{"id": a["id"][:100], "date": a["created_at"], "url": _link(a["url"])} for a in posts[:_MAX_POSTS]],
        "label": marks.label_of(key),
        "own_label": marks.own_label(key, who),
        "marks": list(map(asdict, marks.standing(key))),
        "history": list(map(asdict, marks.history(key))) if marks.standing(key) else [],
        "checked_as": _describe_marked(board, item["copy_of"]) if not marks.label_of(key) else None,
    }


def _describe_marked(board: Board, key: str | None) -> Json | None:
    if not key or not (label := board.marks.label_of(key)):
        return None
    text, words = board.db.execute("SELECT substr(text, 1, 500), words FROM items WHERE key = ?", [key]).fetchone()
    return {"label": label, "text": text or words, "marks": list(map(asdict, board.marks.standing(key)))}


def _marked_with_its_picture(board: Board, item: sqlite3.Row, card: int) -> list[Json]:
    """Describe the latest marked item of each label, on other cards, that has one of this item's pictures."""
    latest = {}
    for picture in json.loads(item["pictures"]):
        for key, claim in board.progress.with_picture.get(picture, {}).items():
            if board.progress.claims[claim].card != card and (label := board.marks.label_of(key)):
                latest[label] = key
    return list(filter(None, (_describe_marked(board, key) for key in latest.values())))


def _describe_match(match: Json) -> Json:
    about = {"same_claim": match["same_claim"], "differs": match.get("differs")}
    return {**match["check"], "url": _link(match["check"]["url"]), **about}


def _link(url: str) -> str | None:
    return url.strip() if _WEB_LINK.fullmatch(url.strip()) else None
