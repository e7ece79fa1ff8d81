"""Serialise cards and list entries for the page."""

import json
import sqlite3
from dataclasses import asdict

from eanbs.desk.line_keys import linked_media, linked_sites
from eanbs.desk.storage.folder import POST_DATE
from eanbs.desk.storage.marks import may_settle, own_mark, read_marks
from eanbs.desk.storage.search import files_of, stills_of
from eanbs.desk.work import reasons
from eanbs.desk.work.board import Board
from eanbs.desk.work.display import Json, show, web_link
from eanbs.desk.work.lines import Arrangement, Line
from eanbs.fact_checks.fact_check import finding_at

_VARIANTS = 30
_POSTS = 100
"""A line lists this many of its items, and an item this many of its posts. A mark covers them all."""
_SHOWN_CHECKS = 3
_WITH_PICTURE = f"""
SELECT key, text, words, files, pictures, marks, posts.id, url, min({POST_DATE}) AS date FROM showings
CROSS JOIN items ON items.id = showings.item LEFT JOIN labels ON labels.item = key
CROSS JOIN claims ON claims.id = claim CROSS JOIN posts ON posts.item = items.id
WHERE picture = :picture AND claim != :claim AND (label IS NOT NULL AND card != :card OR {POST_DATE} = :older)
GROUP BY label ORDER BY date
"""


def describe_entry(board: Board, item: int, query: str = "") -> Json:
    row = board.db.execute("SELECT key, substr(text, 1, 200) AS text, words FROM items WHERE id = ?", [item]).fetchone()
    marks = board.marks.standing(row["key"]) if row else []
    return {
        "text": show(row["text"].strip() or row["words"][:200] if row else "", query=query),
        "marks": [{"who": mark.who, "label": mark.label} for mark in marks],
    }


def describe_card(board: Board, card: int, arrangement: Arrangement, who: str, query: str = "") -> Json:
    lead = _item(board, arrangement.lines[0].first["id"])
    claim = board.db.execute("SELECT * FROM claims WHERE id = ?", [lead["claim"]]).fetchone()
    evidence, lines = Evidence(board, card), list[Json]()
    # Once the claim's first post is marked, the rest are still compared with it, so that no highlight moves.
    head = _item(board, claim["id"])
    is_rest = arrangement.focus["state"] == "open" and board.marks.label_of(head["key"])
    for line in arrangement.lines:
        item = _item(board, line.first["id"])
        other = head if is_rest or not lines else lead
        compared = other if other["claim"] == item["claim"] and other["id"] != item["id"] else None
        lines.append(_describe_line(board, line, item, compared, who, query) | evidence.about(item))
    alike = [
        item
        for item in arrangement.hidden
        if item["label"] and (item["claim"], item["label"]) == (claim["id"], arrangement.focus["label"])
    ]
    confirms = lines[0]["label"] if arrangement.focus["state"] == "confirm" else None
    return {
        "id": card,
        "focus": arrangement.focus["key"],
        "confirms": confirms if confirms != "disputed" else None,
        **reasons.introduce(claim, lead, arrangement.focus["state"], board.standing(claim["id"])),
        "lines": lines,
        "hidden": {
            "posts": sum(item["posts"] for item in arrangement.hidden),
            "alike": [{"key": item["key"], "count": item["posts"]} for item in alike],
        },
    }


def _item(board: Board, id: int) -> sqlite3.Row:
    return board.db.execute("SELECT * FROM items WHERE id = ?", [id]).fetchone()


def _describe_line(
    board: Board, line: Line, item: sqlite3.Row, compared: sqlite3.Row | None, who: str, query: str
) -> Json:
    files = files_of(board.db, item["id"])
    marks = board.marks.standing(item["key"])
    own = own_mark(marks, who)
    other_files = files_of(board.db, compared["id"]) if compared else []
    return {
        "claim": item["claim"],
        "ticked": line.ticked,
        "state": line.first["state"],
        "label": line.first["label"],
        "counts": {item["key"]: item["posts"] for item in line.items},
        "text": show(item["text"], compared["text"] if compared else None, query),
        "words": show(words, _words(other_files) or None, query) if (words := _words(files)) else None,
        "words_problem": next((file["words_problem"] for file in files if file["words_problem"]), None),
        "media": [_describe_file(board, file) for file in files],
        "unread": [{"url": web_link(name), "problem": problem} for name, problem in _unread(item)],
        "other_media": compared and _other_media(item, files, compared, other_files),
        "variants": [_describe_variant(board, each) for each in line.items[:_VARIANTS]],
        "marks": list(map(asdict, marks)),
        "own": own and asdict(own),
        "may_settle": may_settle(marks, who),
        "history": list(map(asdict, board.marks.history(item["key"]))) if marks else [],
    }


def _words(files: list[sqlite3.Row]) -> str:
    return " … ".join(file["words"] for file in files if file["words"])


def _unread(item: sqlite3.Row) -> list[list[str]]:
    if item["unread"] is None:  # A desk of 0.3.0 kept only the problem.
        return [["", item["image_problem"]]] if item["image_problem"] else []
    return json.loads(item["unread"])


def _describe_file(board: Board, file: sqlite3.Row) -> Json:
    frames = stills_of(board.db, file["key"]) if file["is_video"] else []
    return {"file": file["key"], "frames": [frame["key"] for frame in frames]}


def _media_names(item: sqlite3.Row, files: list[sqlite3.Row]) -> list[str]:
    return sorted([*(file["name"] for file in files), *(name for name, _ in _unread(item))])


def _other_media(
    item: sqlite3.Row, files: list[sqlite3.Row], compared: sqlite3.Row, other_files: list[sqlite3.Row]
) -> str | None:
    own, theirs = _media_names(item, files), _media_names(compared, other_files)
    if own != theirs:
        return "Other media" if own and theirs else "It adds media" if own else "It has no media"
    links = [(linked_media(text, bool(own)), linked_sites(text)) for text in (item["text"], compared["text"])]
    return "Another link" if links[0] != links[1] else None


def _describe_variant(board: Board, item: sqlite3.Row) -> Json:
    query = "SELECT id, created_at, url FROM posts WHERE item = ? ORDER BY created_at LIMIT ?"
    posts = board.db.execute(query, [item["id"], _POSTS])
    return {
        "key": item["key"],
        "text": show(_item(board, item["id"])["text"][:1000]),
        "posts": [{"id": id[:100], "date": date, "url": web_link(url)} for id, date, url in posts],
    }


class Evidence:
    """The evidence on a card's posts. Each piece is shown once, beside the first post that it concerns."""

    def __init__(self, board: Board, card: int) -> None:
        self._db, self._card = board.db, card
        self._given: set[str] = set()

    def about(self, item: sqlite3.Row) -> dict[str, list[Json]]:
        found = {
            "checks": list(map(_describe_match, json.loads(item["matches"] or "[]")[:_SHOWN_CHECKS])),
            "sightings": self._sightings(item),
            "marked_pictures": self._marked_pictures(item),
        }
        return {kind: [piece for piece in pieces if self._is_new(piece)] for kind, pieces in found.items()}

    def _is_new(self, piece: Json) -> bool:
        is_new = (name := json.dumps(piece)) not in self._given
        self._given.add(name)
        return is_new

    def _sightings(self, item: sqlite3.Row) -> list[Json]:
        """Describe an item's sightings. A desk of 0.3.0 has one key, "picture", and a later one has one per file."""
        return [
            sighting
            | {"about": "text" if about == "text" else "picture", "file": about if about in item["files"] else None}
            | {"posts": [post | {"text": show(post["text"])} for post in sighting["posts"]]}
            for about, sighting in json.loads(item["seen"] or "{}").items()
        ]

    def _marked_pictures(self, item: sqlite3.Row) -> list[Json]:
        """Describe other claims' posts with one of this item's pictures: the older one, and the first of each label."""
        (date,) = self._db.execute(f"SELECT min({POST_DATE}) FROM posts WHERE item = ?", [item["id"]]).fetchone()
        wanted = {"claim": item["claim"], "card": self._card, "older": item["older"]}
        return [
            self._describe_post(post, picture) | {"file": file, "is_earlier": (post["date"] or "9") < (date or "")}
            for file, picture in zip(json.loads(item["files"]), json.loads(item["pictures"]), strict=True)
            for post in self._db.execute(_WITH_PICTURE, wanted | {"picture": picture}).fetchall()
        ]

    def _describe_post(self, post: sqlite3.Row, picture: str) -> Json:
        file = json.loads(post["files"])[json.loads(post["pictures"]).index(picture)]
        return {
            **{"key": post["key"], "id": post["id"], "date": post["date"], "url": web_link(post["url"])},
            "text": show(post["text"][:500] or post["words"]),
            "image": stills_of(self._db, file)[0]["key"],
            "marks": list(map(asdict, read_marks(post["marks"]))),
        }


def _describe_match(match: Json) -> Json:
    check = match["check"]
    summary = (check.get("summary") or "")[:2000]
    about = {name: match.get(name) for name in ("same_claim", "differs")} | {
        "is_finding": bool(finding_at(check["url"]))
    }
    return check | about | {"claim": show(check["claim"]), "summary": summary, "url": web_link(check["url"])}
