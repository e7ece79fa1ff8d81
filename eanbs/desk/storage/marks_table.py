"""Export the marks as a table of labelled posts, for training and for recovering a damaged desk."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from eanbs.desk.storage.folder import MARKS_TABLE, Desk
from eanbs.desk.storage.marks import Marks, read_marks
from eanbs.sources.forgotten import Forgotten
from eanbs.storage.changes import fingerprint
from eanbs.storage.files import atomic_path, write_bytes
from eanbs.storage.hashing import post_key

DISPUTED_TABLE = "disputed.jsonl"
"""The posts that reviewers disagree about are kept apart, so that no model learns from them."""

_MARKED = """
SELECT posts.*, key, text, files, unread, label, marks FROM labels
CROSS JOIN items ON key = labels.item CROSS JOIN posts ON posts.item = items.id
WHERE mark > ? AND (label = 'disputed') = ? ORDER BY mark
"""
_CHANGED = """
SELECT 1 FROM marks AS new WHERE id > :last AND EXISTS (SELECT 1 FROM marks WHERE item = new.item AND id < new.id)
"""

MarkedPost = dict[str, Any]


class MarksTable:
    """Keeps the exported files in sync. An item's first mark appends rows, and any later one rewrites the files."""

    def __init__(self, desk: Desk, db: sqlite3.Connection) -> None:
        self._desk, self._db, self._path = desk, db, desk.folder / MARKS_TABLE
        self._last_mark = 0
        self._as_left: str | None = None
        """The file's fingerprint after our last write."""

    def update(self) -> None:
        if Marks(self._db).last_id == self._last_mark and fingerprint(self._path) == self._as_left:
            return
        with self._desk.lock("table"), self._db:
            self._db.execute("BEGIN")  # Every query below must see the same marks.
            if fingerprint(self._path) != self._as_left:
                require_every_mark(self._desk, self._db)
                self.rewrite()
            elif self._db.execute(_CHANGED, {"last": self._last_mark}).fetchone():
                self.rewrite()
            else:
                self._append()
            self._last_mark = Marks(self._db).last_id
            self._as_left = fingerprint(self._path)

    def rewrite(self) -> None:
        for path, is_disputed in ((self._path.with_name(DISPUTED_TABLE), True), (self._path, False)):
            with atomic_path(path) as draft, draft.open("wb") as file:
                file.writelines(_line(_with_marks(row)) for row in self._db.execute(_MARKED, [0, is_disputed]))

    def _append(self) -> None:
        rows = self._db.execute(_MARKED, [self._last_mark, False])
        with self._path.open("ab") as file:
            file.write(b"".join(_line(_with_marks(row)) for row in rows))
            file.flush()
            os.fsync(file.fileno())


def _labelled_post(row: sqlite3.Row) -> MarkedPost:
    return {
        **{name: row[name] for name in ("id", "text", "created_at", "event", "url")},
        "image": [f"images/{file}" for file in json.loads(row["files"])],
        "label": row["label"] if row["label"] in ("fake", "real") else "",
    }


def _with_marks(row: sqlite3.Row) -> MarkedPost:
    marks = read_marks(row["marks"])
    agreeing = [mark for mark in marks if mark.label == row["label"]] or marks
    shown = next((mark for mark in reversed(agreeing) if mark.note), agreeing[-1])
    restoring = {"item": row["key"], "unread": json.loads(row["unread"] or "[]"), "marks": list(map(asdict, marks))}
    restoring |= {"reach": row["reach"], "day": row["day"]}
    return _labelled_post(row) | {"reviewer": shown.who, "marked_at": shown.at, "note": shown.note, "desk": restoring}


def _line(row: MarkedPost) -> bytes:
    return f"{json.dumps(row, ensure_ascii=False)}\n".encode()


def stored_rows(desk: Desk) -> Iterator[MarkedPost]:
    """Yield the rows of both files that can be read. Those that 0.3.0 wrote get a mark by an unknown reviewer."""
    for path in filter(Path.is_file, (desk.folder / name for name in (MARKS_TABLE, DISPUTED_TABLE))):
        with path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError, KeyError, AttributeError):
                    row = json.loads(line)
                    yield row if "desk" in row else row | {"desk": _of_an_earlier_row(row)}


def _of_an_earlier_row(row: MarkedPost) -> MarkedPost:
    key = post_key(row["text"], Path(row["image"][0]).name if row["image"] else None)
    return {"item": key, "unread": [], "marks": [{"label": row["label"] or "unsure", "who": "unknown", "at": ""}]}


def lacks_mark(db: sqlite3.Connection, row: MarkedPost) -> bool:
    query = "SELECT 1 FROM marks WHERE item = ? AND at >= ?"
    return not all(db.execute(query, [row["desk"]["item"], mark["at"]]).fetchone() for mark in row["desk"]["marks"])


def lacks_post(db: sqlite3.Connection, row: MarkedPost) -> bool:
    query = "SELECT 1 FROM items WHERE key = :item UNION ALL SELECT 1 FROM removed WHERE key = :item"
    return not db.execute(query, row["desk"]).fetchone()


def require_every_mark(desk: Desk, db: sqlite3.Connection) -> None:
    """Raise if the databases are older than the table, which may then be the only copy of some marks."""
    for row in stored_rows(desk):
        if lacks_mark(db, row) or lacks_post(db, row):
            raise desk.damaged(f"{MARKS_TABLE} has marked posts that its databases lack")


def settled_posts(desk: Desk, forgotten: Forgotten | None = None) -> bytes:
    """Return a line of JSON for each marked post, without its reviewer. An unsure one has no label."""
    with desk.opened() as db:
        with desk.lock("table"):
            require_every_mark(desk, db)
        rows = (
            row
            for row in db.execute(_MARKED, [0, False])
            if not (forgotten and forgotten.has(row["id"], row["text"], json.loads(row["files"])))
        )
        return b"".join(_line(_labelled_post(row)) for row in rows)


def take_marks_snapshot(desk: Desk, folder: Path, forgotten: Forgotten) -> None:
    """Snapshot the marks table and its images into a folder. An identical snapshot is left untouched."""
    content, table = settled_posts(desk, forgotten), folder / MARKS_TABLE
    if table.exists() and table.read_bytes() == content:
        return
    images = {name for line in content.splitlines() for name in json.loads(line)["image"]}
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name in images:
        if not (folder / name).exists() and (desk.folder / name).exists():  # The ledger reports a lost one.
            with atomic_path(folder / name, folder / ".image.part") as draft:
                shutil.copyfile(desk.folder / name, draft)
    write_bytes(table, content)
    for path in folder.glob("images/*"):
        if f"images/{path.name}" not in images:
            path.unlink()
