"""Lay a card's items out in lines, and decide which come first and which start ticked."""

import sqlite3
from dataclasses import dataclass

from eanbs.desk.line_keys import linked_sites
from eanbs.desk.storage.marks import may_settle
from eanbs.desk.work.board import Board, View
from eanbs.desk.work.progress import State

_UNTICKED_LINES = 150
"""A card shows this many at once. The others follow when those are marked."""
_WORK: dict[View, tuple[State, ...]] = {
    "todo": ("open", "confirm"),
    "beyond": ("open", "confirm"),
    "confirm": ("confirm", "open"),
    "disputed": ("disputed",),
}

_ITEMS = """
SELECT states.*, (SELECT count(*) FROM posts WHERE item = states.id) AS posts,
    (SELECT text FROM items WHERE id = states.id) AS text
FROM claims CROSS JOIN states ON claim = claims.id WHERE card = :card
ORDER BY claim != :card, score DESC, claim, states.id != claim, states.id
"""


@dataclass(eq=False)
class Line:
    """Items that say the same, show the same files, and have had the same label."""

    items: list[sqlite3.Row]
    ticked: bool = False

    @property
    def first(self) -> sqlite3.Row:
        return self.items[0]


@dataclass(frozen=True)
class Arrangement:
    lines: list[Line]
    """The first line is the reference with which the others are compared."""
    focus: sqlite3.Row
    """The item that the reviewer is to work on. It is the first, unless it copies a marked one."""
    hidden: list[sqlite3.Row]
    """The items that follow when these lines are marked."""
    has_work: bool
    """Whether anything on the card waits for this reviewer, in the list at hand."""


def lay_out(board: Board, card: int, who: str, view: View, wanted: int | None = None) -> Arrangement | None:
    """Put the `wanted` item in focus, or else the first that waits."""
    if not (items := board.db.execute(_ITEMS, {"card": card}).fetchall()):
        return None
    waiting = [item for state in _WORK[view] for item in items if item["state"] == state]
    disputed = [item for item in items if item["state"] == "disputed"]
    focus = next((item for item in items if item["id"] == wanted), (waiting or disputed or items)[0])
    checked = (item for item in items if focus["state"] == "confirm" and item["key"] == focus["copy_of"])
    lead = next(checked, focus)
    lines = _group([lead, *dict.fromkeys(item for item in (focus, *items) if item is not lead)])
    together = _marked_together(board, focus, items)
    for line in lines:
        is_alike = _saying(line.first) in together | {_saying(lead)}
        line.ticked = is_alike and (line.first["state"], line.first["label"]) == (focus["state"], focus["label"])

    def place(line: Line) -> tuple[bool, ...]:
        first = line.first
        is_near = line.ticked or first is focus
        return first is not lead, not is_near, first["claim"] != lead["claim"], first["label"] != focus["label"]

    lines.sort(key=place)
    shown = sum(line.ticked for line in lines) + _UNTICKED_LINES
    has_work = any(
        item["state"] != "disputed" or may_settle(board.marks.standing(item["key"]), who) for item in waiting
    )
    return Arrangement(lines[:shown], focus, [item for line in lines[shown:] for item in line.items], has_work)


def _saying(item: sqlite3.Row) -> tuple[str, frozenset[str]]:
    """Return what two posts must share to start ticked together. A link to another site may be to a fact-check."""
    return item["line"], linked_sites(item["text"])


def _group(items: list[sqlite3.Row]) -> list[Line]:
    lines: dict[tuple[object, ...], Line] = {}
    for item in items:
        name = (_saying(item), *(item[each] for each in ("claim", "files", "label", "state")))
        lines.setdefault(name, Line([])).items.append(item)
    return list(lines.values())


def _marked_together(board: Board, focus: sqlite3.Row, items: list[sqlite3.Row]) -> set[tuple[str, frozenset[str]]]:
    """Find the lines that were marked in the same step as this item, so that a correction covers them all."""
    query = "SELECT item FROM marks WHERE step = ?"
    steps = {mark.step for mark in board.marks.standing(focus["key"])}
    keys = {key for step in steps for (key,) in board.db.execute(query, [step]).fetchall()}
    return {_saying(item) for item in items if item["key"] in keys}
