"""The desk's lists of cards, and the reviewers' leases on them."""

import threading
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from eanbs.desk.ranker import MAX_MARKS
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Marks
from eanbs.desk.storage.schema import MARKS, POSTS
from eanbs.desk.work.progress import Progress
from eanbs.desk.work.ranking import RankBreakdown, Ranking
from eanbs.errors import EanbsError
from eanbs.storage.changes import file_identity

View = Literal["todo", "confirm", "disputed", "beyond"]

LEASE_SECONDS = 90
"""A card's lease expires this long after its page's last poll. Browsers throttle a hidden tab to one a minute."""
_BEYOND = 200


@dataclass(frozen=True)
class Lease:
    card: int
    who: str
    until: float


class Board:
    """The desk's shared state. Callers hold `lock`, except for `notice_new_posts` and `require_in_place`."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self.lock = desk, threading.RLock()
        self.db = desk.connect()
        self.marks = Marks(self.db)
        self.progress = Progress(self.db)
        self._files = self._identify_files()
        self._posts_version: int | None = None
        self._leases: dict[tuple[str, bool], Lease] = {}
        """Leases by (session, is_searching): a page may hold its assigned card and one that it searched for."""
        self._lists: dict[View, list[int]] | None = None
        self.notice_new_posts()

    @property
    def version(self) -> str:
        return f"{self._posts_version} {self.progress.last_mark}"

    def require_in_place(self) -> None:
        """Raise if a database was moved, emptied or replaced, since SQLite would keep writing to the lost file."""
        if self._identify_files() != self._files:
            raise EanbsError(
                "The desk's files were moved, emptied or replaced. Start `eanbs desk` again where they are now."
            )

    def _identify_files(self) -> list[int | None]:
        return [file_identity(self.desk.folder / name) for name in (POSTS, MARKS)]

    def notice_new_posts(self) -> None:
        """Rebuild the ranking if the posts changed. The slow part runs outside the lock, so reviewers can go on."""
        with self.lock:
            if (version := self.db.execute("PRAGMA content.data_version").fetchone()[0]) == self._posts_version:
                return
            self.progress.follow_marks(self.marks.last_id, afresh=True)
            closed = {claim for (claim,) in self.db.execute("SELECT claim FROM progress WHERE NOT open")}
            labels = self._labels()
        with closing(self.desk.database(POSTS)) as db:
            ranking = Ranking(db, closed)
            ranking.learn(db, labels)
        with self.lock:
            self._ranking, self._posts_version, self._lists = ranking, version, None

    def notice_new_marks(self) -> None:
        if (last := self.marks.last_id) != self.progress.last_mark:
            self.progress.follow_marks(last)
            self._lists = None

    def standing(self, claim: int) -> RankBreakdown:
        self.lists()
        return self._ranking.standing(self.db, claim)

    def counts(self) -> dict[View, int]:
        """Count each list's cards, including those beyond the budget that are not listed."""
        counts = {view: len(cards) for view, cards in self.lists().items()}
        unbegun_to_do = counts["todo"] - len(self.progress.cards_with("open"))
        return counts | {"beyond": max(self._ranking.cards - self.progress.begun - unbegun_to_do, 0)}

    def lists(self) -> dict[View, list[int]]:
        self.notice_new_marks()
        if self._lists is None:
            self._ranking.learn(self.db, self._labels())
            self._lists = self._make_lists()
        return self._lists

    def _labels(self) -> dict[int, bool]:
        marked = reversed(self.progress.latest(MAX_MARKS))
        return {row["claim"]: row["label"] == "fake" for row in marked if row["label"] in ("fake", "real")}

    def _make_lists(self) -> dict[View, list[int]]:
        ranked = self._ranking.order
        begun = self.progress.begun_among([claim for claim, _, _ in ranked])
        dealt = self.progress.begun_on({day for _, _, day in ranked})
        # A card that was begun, or whose mark was withdrawn, must not sink out of sight.
        todo, beyond = self.progress.cards_with("open"), list[int]()
        for card, day in {card: day for claim, card, day in ranked if claim not in begun}.items():
            dealt[day] += 1
            (todo if dealt[day] <= self._ranking.budgets[day] else beyond).append(card)
        return {
            "todo": todo,
            "confirm": self.progress.cards_with("confirm"),
            "disputed": self.progress.cards_with("disputed"),
            "beyond": beyond[:_BEYOND],
        }

    def listed(self, view: View) -> list[int]:
        """List a view's cards. In `beyond`, those that were not reranked follow in the order of the bundle's score."""
        lists = self.lists()
        if view != "beyond" or len(lists[view]) == _BEYOND:
            return lists[view]
        query = "SELECT card FROM claims WHERE id NOT IN (SELECT claim FROM progress) ORDER BY day DESC, score DESC"
        todo = set(lists["todo"])
        rest = self.db.execute(f"{query} LIMIT ?", [2 * len(todo) + _BEYOND])
        return list(dict.fromkeys([*lists[view], *(card for (card,) in rest if card not in todo)]))

    def cards_of(self, items: Iterable[int]) -> dict[int, int]:
        """Map the cards that hold these items to the first of them on each."""
        query = "SELECT card FROM items JOIN claims ON claims.id = claim WHERE items.id = ?"
        cards: dict[int, int] = {}
        for item in items:
            for (card,) in self.db.execute(query, [item]).fetchall():
                cards.setdefault(card, item)
        return cards

    def holders(self, session: str) -> dict[int, str]:
        """Map the cards that other sessions have leased to their reviewers."""
        self._leases = {name: lease for name, lease in self._leases.items() if lease.until > time.monotonic()}
        return {lease.card: lease.who for name, lease in self._leases.items() if name[0] != session}

    def lease(self, session: str, who: str, card: int | None, is_searching: bool = False) -> None:
        """Take or renew a page's lease on a card, unless a colleague holds it."""
        dealt, _ = (self._leases.pop((session, each), None) for each in (False, True))
        cards = {False: dealt.card if dealt else None, True: card} if is_searching else {False: card}
        for kind, each in cards.items():
            if each is not None and each not in self.holders(session):
                self._leases[session, kind] = Lease(each, who, time.monotonic() + LEASE_SECONDS)

    def deal(self, session: str, who: str, cards: Iterable[int]) -> int | None:
        """Lease the first free card, unless the page still holds one of `cards` from before a search."""
        taken = self.holders(session)
        own = self._leases.get((session, False))
        free = (card for card in cards if card not in taken)
        first = next(free, None)
        card = own.card if own and (own.card == first or own.card in free) else first
        self.lease(session, who, card)
        return card
