"""The evidence on a card's posts. Each piece is shown once, beside the first post that it concerns."""

import json
import sqlite3
from dataclasses import asdict

from eanbs.desk.storage.folder import POST_DATE
from eanbs.desk.storage.marks import read_marks
from eanbs.desk.work.board import Board
from eanbs.desk.work.shown import Json, show, web_link
from eanbs.fact_checks.fact_check import finding_at

_SHOWN_CHECKS = 3
_WITH_PICTURE = f"""
SELECT key, text, words, files, pictures, marks, posts.id, url, min({POST_DATE}) AS date FROM showings
CROSS JOIN items ON items.id = showings.item LEFT JOIN labels ON labels.item = key
CROSS JOIN claims ON claims.id = claim CROSS JOIN posts ON posts.item = items.id
WHERE picture = :picture AND claim != :claim AND (label IS NOT NULL AND card != :card OR {POST_DATE} = :older)
GROUP BY label ORDER BY date
"""


class Evidence:
    def __init__(self, board: Board, card: int) -> None:
        self._db, self._card = board.db, card
        self._given: set[str] = set()

    def about(self, item: sqlite3.Row) -> dict[str, list[Json]]:
        found = {
            "checks": list(map(_describe_match, json.loads(item["matches"] or "[]")[:_SHOWN_CHECKS])),
            "sightings": self._sightings(item),
            "marked_pictures": self._marked_pictures(item),
        }
        return {kind: [each for each in pieces if self._is_new(each)] for kind, pieces in found.items()}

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
        (image,) = self._db.execute("SELECT key FROM stills WHERE file = ? ORDER BY number", [file]).fetchone()
        return {
            **{"key": post["key"], "id": post["id"], "date": post["date"], "url": web_link(post["url"])},
            "text": show(post["text"][:500] or post["words"]),
            "image": image,
            "marks": list(map(asdict, read_marks(post["marks"]))),
        }


def _describe_match(match: Json) -> Json:
    check = match["check"]
    summary = (check.get("summary") or "")[:2000]
    about = {name: match.get(name) for name in ("same_claim", "differs")} | {
        "is_finding": bool(finding_at(check["url"]))
    }
    return check | about | {"claim": show(check["claim"]), "summary": summary, "url": web_link(check["url"])}
