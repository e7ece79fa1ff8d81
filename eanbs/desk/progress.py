"""Where the marks leave each claim."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from eanbs.desk.marks import Marks

State = Literal["disputed", "open", "confirm", "done"]
STATES: tuple[State, ...] = ("disputed", "open", "confirm", "done")
"""A claim or a card is in the first of these states that any of its items is in."""


@dataclass(frozen=True)
class WorkedClaim:
    card: int
    day: str
    states: frozenset[State]
    label: str | None
    """What the team says of its first item."""
    p_fake: float | None
    verdict: str | None


class Progress:
    """It holds only the claims that have had a mark. Any other is open."""

    def __init__(self, db: sqlite3.Connection, marks: Marks) -> None:
        self._db, self._marks = db, marks
        self.claims: dict[int, WorkedClaim] = {}
        """The one that was marked last comes last."""
        self.with_picture: dict[str, dict[str, int]] = defaultdict(dict)
        """For each picture, the keys of the items with it that have had a mark, and their claims."""

    def update(self, keys: Iterable[str]) -> None:
        touched: dict[int, None] = {}
        for key in keys:
            if item := self._db.execute("SELECT claim, pictures FROM items WHERE key = ?", [key]).fetchone():
                touched[item["claim"]] = None
                for picture in json.loads(item["pictures"]):
                    self.with_picture[picture][key] = item["claim"]
        for claim in touched:
            query = "SELECT card, day, key, p_fake, verdict FROM claims JOIN items USING (id) WHERE id = ?"
            card, day, key, *score = self._db.execute(query, [claim]).fetchone()
            items = self._db.execute("SELECT key, copy_of FROM items WHERE claim = ?", [claim])
            states = frozenset(self.state_of_item(*item) for item in items)
            self.claims.pop(claim, None)
            self.claims[claim] = WorkedClaim(card, day, states, self._marks.label_of(key), *score)

    def state_of_item(self, key: str, copy_of: str | None) -> State:
        if label := self._marks.label_of(key):
            return "disputed" if label == "disputed" else "done"
        return "confirm" if self._marks.label_of(copy_of) else "open"

    def is_open(self, claim: int) -> bool:
        return claim not in self.claims or "open" in self.claims[claim].states

    def state_of_card(self, card: int) -> State:
        states: set[State] = set()
        for (claim,) in self._db.execute("SELECT id FROM claims WHERE card = ?", [card]).fetchall():
            states |= self.claims[claim].states if claim in self.claims else {"open"}
        return min(states, key=STATES.index)
