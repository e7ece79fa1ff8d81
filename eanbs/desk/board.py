"""The desk at work: which cards each list holds, and who has which in hand."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from eanbs.desk.marks import Label, Marks
from eanbs.desk.progress import Progress
from eanbs.desk.ranking import Ranking
from eanbs.desk.search import find_claims
from eanbs.desk.store import Desk

View = Literal["todo", "confirm", "disputed", "done", "beyond"]

HOLD_SECONDS = 90
"""A card is free again this long after its page was last heard from. A browser slows a hidden tab to once a minute."""
_BEYOND = 200


@dataclass(frozen=True)
class Hold:
    card: int
    who: str
    until: float


class Board:
    """Whoever calls a method holds `lock`, except for `notice_new_posts`."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self.lock = desk, threading.RLock()
        self.db, self.marks = desk.posts(), Marks(desk.marks())
        self.posts_version: int | None = None
        self._holds: dict[str, Hold] = {}
        self._lists: dict[View, list[int]] | None = None
        self.marks.read_new()
        self.notice_new_posts()

    def notice_new_posts(self) -> None:
        """Take in what `eanbs review` has added. The slow part runs without the lock, while reviewers go on."""
        with self.lock:
            if (version := self.db.execute("PRAGMA data_version").fetchone()[0]) == self.posts_version:
                return
            self.progress = Progress(self.db, self.marks)
            self.progress.update(self.marks.marked_items())
            closed = {claim for claim in self.progress.claims if not self.progress.is_open(claim)}
        with closing(self.desk.posts()) as db:
            ranking = Ranking(db, closed)
            ranking.learn(db, self._labels())
        with self.lock:
            self._ranking, self.posts_version, self._lists = ranking, version, None

    def notice_new_marks(self) -> None:
        if keys := self.marks.read_new():
            self.progress.update(keys)
            self._lists = None

    def mark(
        self, who: str, labels: Mapping[str, Label | None], settling: Collection[str] = (), undoes: bool = False
    ) -> None:
        self.notice_new_marks()
        self.marks.store(who, labels, settling, undoes)
        self.notice_new_marks()

    def correction(self, claim: int) -> float:
        self.lists()
        return self._ranking.corrections.get(claim, 0.0)

    def lists(self) -> dict[View, list[int]]:
        if self._lists is None:
            self._ranking.learn(self.db, self._labels())
            self._lists = self._make_lists()
        return self._lists

    def _labels(self) -> dict[int, bool]:
        with self.lock:
            return {
                id: each.label == "fake" for id, each in self.progress.claims.items() if each.label in ("fake", "real")
            }

    def _make_lists(self) -> dict[View, list[int]]:
        worked = list(reversed(self.progress.claims.values()))
        days = {claim.card: claim.day for claim in worked}
        open_cards = {claim.card for claim in worked if "open" in claim.states}
        open_cards |= {row["card"] for row in self._ranking.order if self.progress.is_open(row["id"])}
        lists: dict[View, list[int]] = {
            "disputed": _distinct(claim.card for claim in worked if "disputed" in claim.states),
            "confirm": _distinct(claim.card for claim in worked if "confirm" in claim.states),
        }
        unfinished = open_cards.union(*lists.values())
        lists["done"] = [card for card in days if card not in unfinished]

        left = Counter(self._ranking.budgets)
        left.subtract(day for card, day in days.items() if card not in open_cards)
        # A card that was begun, or whose mark was withdrawn, must not sink out of sight.
        todo = dict.fromkeys(card for card in days if card in open_cards)
        left.subtract(days[card] for card in todo)
        beyond = []
        for row in self._ranking.order:
            if row["card"] not in todo and self.progress.is_open(row["id"]):
                if left[row["day"]] > 0:
                    todo[row["card"]] = None
                    left[row["day"]] -= 1
                else:
                    beyond.append(row["card"])
        return lists | {"todo": list(todo), "beyond": self._beyond(beyond, todo)}

    def _beyond(self, ranked: list[int], todo: Collection[int]) -> list[int]:
        """List the next open cards after the budgets. Below the ranked claims, the bundle's own order goes on."""
        cards = [card for card in _distinct(ranked) if card not in todo][:_BEYOND]
        if len(cards) < _BEYOND:
            with closing(self.db.execute("SELECT id, card FROM claims ORDER BY day DESC, priority DESC")) as rows:
                cards += islice((card for id, card in rows if card not in todo and self.progress.is_open(id)), _BEYOND)
        return _distinct(cards)

    def lately_marked(self, count: int) -> list[int]:
        return _distinct(claim.card for claim in islice(reversed(self.progress.claims.values()), 50))[:count]

    def search(self, query: str) -> list[int]:
        claims = dict.fromkeys(find_claims(self.db, query))
        return _distinct(self.db.execute("SELECT card FROM claims WHERE id = ?", [id]).fetchone()[0] for id in claims)

    def holders(self, session: str) -> dict[int, str]:
        """Map the cards that other pages have in hand to their reviewers."""
        self._holds = {name: hold for name, hold in self._holds.items() if hold.until > time.monotonic()}
        return {hold.card: hold.who for name, hold in self._holds.items() if name != session}

    def hold(self, session: str, who: str, card: int | None) -> None:
        """Note which card a page has in hand. One that a colleague had first stays theirs."""
        self._holds.pop(session, None)
        if card is not None and card not in self.holders(session):
            self._holds[session] = Hold(card, who, time.monotonic() + HOLD_SECONDS)

    def deal(self, session: str, who: str, cards: Iterable[int]) -> int | None:
        taken = self.holders(session)
        card = next((card for card in cards if card not in taken), None)
        self.hold(session, who, card)
        return card


def _distinct(cards: Iterable[int]) -> list[int]:
    return list(dict.fromkeys(cards))
