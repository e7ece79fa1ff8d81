"""Each claim's review state, derived from the marks in temporary SQLite tables."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection
from typing import Literal

State = Literal["open", "confirm", "disputed", "done"]

_TABLES = """
CREATE TEMP VIEW states AS SELECT
    items.id, key, claim, line, copy_of, files, own.label,
    CASE
        WHEN own.label = 'disputed' THEN 'disputed'
        WHEN own.label IS NOT NULL THEN 'done'
        WHEN earlier.label IS NOT NULL THEN 'confirm'
        ELSE 'open'
    END AS state
FROM items LEFT JOIN labels AS own ON own.item = key LEFT JOIN labels AS earlier ON earlier.item = copy_of;

-- It has each claim on a card that has had a mark. Any other is open.
CREATE TEMP TABLE progress (claim INTEGER PRIMARY KEY, card, day, last_mark, label, open, confirm, disputed);
CREATE INDEX by_last_mark ON progress (last_mark);
CREATE INDEX that_head_a_card ON progress (card) WHERE claim = card;
CREATE INDEX by_day ON progress (day, card);
CREATE INDEX that_are_open ON progress (card) WHERE open;
CREATE INDEX to_confirm ON progress (card) WHERE confirm;
CREATE INDEX that_are_disputed ON progress (card) WHERE disputed;
"""
_UPDATE = """
WITH touched AS (
    SELECT card, max(marks.id) AS last_mark FROM marks
    CROSS JOIN items ON key = item CROSS JOIN claims ON claims.id = claim
    WHERE marks.id > ? GROUP BY card
)
REPLACE INTO progress SELECT
    claim, claims.card, day, last_mark, max(iif(states.id = claim, label, NULL)),
    max(state = 'open'), max(state = 'confirm'), max(state = 'disputed')
FROM touched CROSS JOIN claims ON claims.card = touched.card CROSS JOIN states ON claim = claims.id GROUP BY claim
"""


class Progress:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.last_mark = 0
        self.begun = 0
        """The number of cards that have had a mark."""
        db.executescript(_TABLES)

    def follow_marks(self, last_mark: int, afresh: bool = False) -> None:
        with self._db:
            if afresh:
                self._db.execute("DELETE FROM progress")
            self._db.execute(_UPDATE, [0 if afresh else self.last_mark])
        self.last_mark = last_mark
        (self.begun,) = self._db.execute("SELECT count(*) FROM progress WHERE claim = card").fetchone()

    def cards_with(self, state: Literal["open", "confirm", "disputed"]) -> list[int]:
        """List the begun cards that have an item in this state, the most recently marked first."""
        query = f"SELECT card FROM progress WHERE {state} GROUP BY card ORDER BY max(last_mark) DESC"
        return [card for (card,) in self._db.execute(query)]

    def begun_among(self, claims: Collection[int]) -> set[int]:
        query = "SELECT claim FROM json_each(?) CROSS JOIN progress ON claim = value"
        return {claim for (claim,) in self._db.execute(query, [json.dumps(list(claims))])}

    def begun_on(self, days: Collection[str]) -> Counter[str]:
        query = "SELECT count(DISTINCT card) FROM progress WHERE day = ?"
        return Counter({day: self._db.execute(query, [day]).fetchone()[0] for day in days})

    def latest(self, count: int) -> list[sqlite3.Row]:
        """List the claims whose first item was last marked, with that item's `key`, `p_fake` and `verdict`."""
        query = """
            SELECT progress.claim, label, key, p_fake, verdict FROM progress CROSS JOIN items ON id = progress.claim
            WHERE label IS NOT NULL ORDER BY last_mark DESC LIMIT ?
        """
        return self._db.execute(query, [count]).fetchall()
