"""What is already known of a card's posts. Each piece stands once, beside the first post that it is about."""

import json
import sqlite3
from dataclasses import asdict

from eanbs.desk.storage.marks import read_marks
from eanbs.desk.work.board import Board
from eanbs.desk.work.shown import Json, show, web_link

_SHOWN_CHECKS = 3
_MARKED_WITH_PICTURE = """
SELECT text, words, marks, max(mark) FROM showings CROSS JOIN items ON items.id = showings.item
CROSS JOIN labels ON labels.item = key CROSS JOIN claims ON claims.id = claim
WHERE picture = ? AND card != ? GROUP BY label
"""


class Evidence:
    def __init__(self, board: Board, card: int) -> None:
        self._db, self._card = board.db, card
        self._given: set[str] = set()

    def about(self, item: sqlite3.Row) -> dict[str, list[Json]]:
        found = {
            "checks": self._fact_checks(item),
            "sightings": self._sightings(item),
            "marked_pictures": self._marked_pictures(item),
        }
        return {kind: [each for each in pieces if self._is_new(each)] for kind, pieces in found.items()}

    def _is_new(self, piece: Json) -> bool:
        is_new = (name := json.dumps(piece)) not in self._given
        self._given.add(name)
        return is_new

    def _fact_checks(self, item: sqlite3.Row) -> list[Json]:
        """Only a claim's first item was matched, so its matches hold for the items that say just the same."""
        query = "SELECT max(matches) FROM claims JOIN items USING (id) WHERE id = ? AND line = ?"
        (matches,) = self._db.execute(query, [item["claim"], item["line"]]).fetchone()
        return list(map(_describe_match, json.loads(matches or "[]")[:_SHOWN_CHECKS]))

    def _sightings(self, item: sqlite3.Row) -> list[Json]:
        """A desk of 0.3.0 has them for any `picture`, and a later one for each file."""
        return [
            sighting
            | {"about": "text" if about == "text" else "picture", "file": about if about in item["files"] else None}
            | {"posts": [post | {"text": show(post["text"])} for post in sighting["posts"]]}
            for about, sighting in json.loads(item["seen"] or "{}").items()
        ]

    def _marked_pictures(self, item: sqlite3.Row) -> list[Json]:
        """Describe the latest item of each label, on other cards, that has one of this item's pictures."""
        return [
            {"file": file, "text": show(text[:500] or words), "marks": list(map(asdict, read_marks(marks)))}
            for file, picture in zip(json.loads(item["files"]), json.loads(item["pictures"]), strict=True)
            for text, words, marks, _ in self._db.execute(_MARKED_WITH_PICTURE, [picture, self._card]).fetchall()
        ]


def _describe_match(match: Json) -> Json:
    check = match["check"]
    summary = (check.get("summary") or "")[:2000]
    about = {name: match.get(name) for name in ("similarity", "same_claim", "differs")}
    return check | about | {"claim": show(check["claim"]), "summary": summary, "url": web_link(check["url"])}
