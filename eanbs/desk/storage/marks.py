"""The append-only log of reviewers' marks. A database trigger derives each item's label from it."""

import json
import sqlite3
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal
from uuid import uuid4

Label = Literal["fake", "real", "unsure"]
TeamLabel = Label | Literal["disputed"]

_INSERT = "INSERT INTO marks (item, label, who, at, settles, note, step, person) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


@dataclass(frozen=True, slots=True)
class Mark:
    label: Label | None
    """None withdraws that reviewer's earlier mark."""
    who: str
    at: str
    settles: bool = False
    note: str = ""
    step: str = ""


@dataclass(frozen=True)
class Step:
    """One reviewer action. The page supplies its id, which is the idempotency key and the handle for undo."""

    who: str
    id: str = field(default_factory=lambda: uuid4().hex)


def person_of(who: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", who).casefold().split())


def read_marks(listed: str | None) -> list[Mark]:
    """Read the column `marks` of the table `labels`, the oldest first."""
    return [Mark(*values) for _, *values in sorted(json.loads(listed or "[]"))]


def own_mark(marks: Iterable[Mark], who: str) -> Mark | None:
    return next((mark for mark in marks if person_of(mark.who) == person_of(who)), None)


def may_settle(marks: Iterable[Mark], who: str) -> bool:
    """Tell whether `who` may settle a disagreement. Anyone may, except the reviewer whose mark caused it."""
    first_to_say: dict[Label | None, str] = {}
    for mark in marks:
        first_to_say.setdefault(mark.label, person_of(mark.who))
    sides = [person for label, person in first_to_say.items() if label != "unsure"]
    return len(sides) == 2 and sides[1] != person_of(who)


class Marks:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @property
    def last_id(self) -> int:
        return self._db.execute("SELECT coalesce(max(id), 0) FROM marks").fetchone()[0]

    def label_of(self, item: str | None) -> TeamLabel | None:
        return self._db.execute("SELECT max(label) FROM labels WHERE item = ?", [item]).fetchone()[0]

    def standing(self, item: str) -> list[Mark]:
        return read_marks(self._db.execute("SELECT max(marks) FROM labels WHERE item = ?", [item]).fetchone()[0])

    def history(self, item: str) -> list[Mark]:
        """List the latest marks that were not undone, the newest first."""
        query = """
            SELECT label, who, at, settles, note, step FROM marks WHERE item = :item AND undoes IS NULL
            AND id NOT IN (SELECT undoes FROM marks WHERE item = :item AND undoes) ORDER BY id DESC LIMIT 20
        """
        return [Mark(*row) for row in self._db.execute(query, {"item": item})]

    def has_step(self, id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM marks WHERE step = ?", [id]).fetchone())

    def store(
        self, step: Step, items: Iterable[str], label: Label | None, note: str = "", settling: Collection[str] = ()
    ) -> None:
        """Mark the items atomically. `settling` are those whose disagreement the reviewer has seen."""
        if self.has_step(step.id):
            return
        now, marks = _now(), []
        for item in items:
            standing = self.standing(item)
            own = own_mark(standing, step.who)
            settles = label in ("fake", "real") and item in settling and may_settle(standing, step.who)
            was_settled = bool(own and own.settles and own.label == label)
            marks.append((item, Mark(label, step.who, now, settles or was_settled, note, step.id)))
        self._insert(marks)

    def undo(self, step: Step, undone: str) -> None:
        """Undo one of the reviewer's own steps, by appending rows that cancel its marks."""
        if not self.has_step(step.id):
            query = """
                INSERT INTO marks (item, who, at, note, step, person, undoes)
                SELECT item, ?, ?, '', ?, person, id FROM marks WHERE step = ? AND person = ? AND undoes IS NULL
            """
            self._write(query, [(step.who, _now(), step.id, undone, person_of(step.who))])

    def import_marks(self, marks: Iterable[tuple[str, Mark]]) -> int:
        """Import marks, unless their reviewer has one as recent on that item. Return the number imported."""
        query = "SELECT 1 FROM marks WHERE item = ? AND person = ? AND at >= ?"
        new = [
            (item, mark)
            for item, mark in marks
            if not self._db.execute(query, [item, person_of(mark.who), mark.at]).fetchone()
        ]
        self._insert(new)
        return len(new)

    def _insert(self, marks: Iterable[tuple[str, Mark]]) -> None:
        rows = [
            (item, mark.label, mark.who, mark.at, mark.settles, mark.note, mark.step, person_of(mark.who))
            for item, mark in marks
        ]
        self._write(_INSERT, rows)

    def _write(self, query: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._db:
            self._db.executemany(query, rows)
        self.checkpoint_wal()

    def checkpoint_wal(self) -> None:
        """Checkpoint the write-ahead log, so that a copy of the database file alone has the latest marks."""
        self._db.execute("PRAGMA main.wal_checkpoint(PASSIVE)").fetchall()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
