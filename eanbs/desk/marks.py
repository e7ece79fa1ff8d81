"""The history of who said what and when, and where it leaves each item."""

import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

Label = Literal["fake", "real", "unsure"]


@dataclass(frozen=True, slots=True)
class Mark:
    id: int
    item: str
    label: Label | None
    """None withdraws that reviewer's earlier mark."""
    who: str
    at: str
    settles: bool


class Marks:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._latest: dict[str, dict[str, Mark]] = {}
        """Each reviewer's last mark, by item."""
        self.last_id = 0

    def read_new(self) -> list[str]:
        """Read the marks that have been stored since the last call, and return their items' keys in that order."""
        items = []
        for row in self._db.execute("SELECT * FROM marks WHERE id > ? ORDER BY id", [self.last_id]).fetchall():
            mark = Mark(*row)
            self._latest[mark.item] = self._latest.pop(mark.item, {}) | {mark.who: mark}
            self.last_id = mark.id
            items.append(mark.item)
        return items

    def store(
        self, who: str, labels: Mapping[str, Label | None], settling: Collection[str] = (), undoes: bool = False
    ) -> None:
        """Put marks on disk, all or none. One that says nothing new is dropped, so a request may come twice."""
        now, rows = datetime.now(UTC).isoformat(timespec="seconds"), []
        for item, label in labels.items():
            settles = item in settling and label in ("fake", "real") and self.label_of(item) == "disputed"
            unsettles = undoes and any(mark.settles and mark.who == who for mark in self.standing(item))
            if settles or unsettles or label != self.own_label(item, who):
                rows.append((item, label, who, now, settles))
        with self._db:
            self._db.executemany("INSERT INTO marks VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def standing(self, item: str) -> list[Mark]:
        """List the marks that count, the oldest first. A settlement sets aside those that came before it."""
        marks = sorted((mark for mark in self._latest.get(item, {}).values() if mark.label), key=lambda mark: mark.id)
        settled = max((mark.id for mark in marks if mark.settles), default=0)
        return [mark for mark in marks if mark.id >= settled]

    def label_of(self, item: str | None) -> Label | Literal["disputed"] | None:
        """Return what the team says of an item. Someone who is unsure disagrees with no one."""
        labels = {mark.label for mark in self.standing(item)} if item in self._latest and item else set()
        if {"fake", "real"} <= labels:
            return "disputed"
        return next((label for label in _BY_WEIGHT if label in labels), None)

    def own_label(self, item: str, who: str) -> Label | None:
        return next((mark.label for mark in self.standing(item) if mark.who == who), None)

    def has_spoken(self, item: str, who: str) -> bool:
        return who in self._latest.get(item, {})

    def history(self, item: str) -> list[Mark]:
        rows = self._db.execute("SELECT * FROM marks WHERE item = ? ORDER BY id DESC LIMIT 20", [item])
        return [Mark(*row) for row in rows]

    def marked_items(self) -> list[str]:
        """List the keys of the items that have a mark, the one that was marked last at the end."""
        return [item for item in self._latest if self.label_of(item)]


_BY_WEIGHT: tuple[Label, ...] = ("fake", "real", "unsure")
