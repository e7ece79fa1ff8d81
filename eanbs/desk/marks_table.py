"""The marks as a table of labelled posts, from which a workspace learns."""

import json
import shutil
import sqlite3
from pathlib import Path

from filelock import FileLock

from eanbs.desk.marks import Marks
from eanbs.desk.store import MARKS_TABLE, Desk
from eanbs.files import replacing, write_bytes


def settled_posts(desk: Desk) -> bytes:
    """Return a line of JSON for each marked post. A disputed one is left out, and an unsure one has no label."""
    with desk.opened() as (posts, history):
        marks = Marks(history)
        marks.read_new()
        labels = {key: label for key in marks.marked_items() if (label := marks.label_of(key)) != "disputed"}
        return "".join(line for key, label in labels.items() for line in _lines(posts, key, label)).encode()


def _lines(db: sqlite3.Connection, key: str, mark: str | None) -> list[str]:
    query = "SELECT posts.*, text, files FROM items JOIN posts ON posts.item = items.id WHERE key = ?"
    rows = (
        {
            **{name: row[name] for name in ("id", "text", "created_at", "event", "url")},
            "image": [f"images/{file}" for file in json.loads(row["files"])],
            "label": "" if mark == "unsure" else mark,
        }
        for row in db.execute(query, [key])
    )
    return [json.dumps(row, ensure_ascii=False) + "\n" for row in rows]


def write_marks_table(desk: Desk) -> None:
    with FileLock(desk.folder / ".table.lock"):  # A slow writer must not put an older table over a newer one.
        write_bytes(desk.folder / MARKS_TABLE, settled_posts(desk))


def take_marks_snapshot(desk: Desk, folder: Path) -> None:
    """Copy the marks table and its images into a folder that no marking changes. An equal copy is left alone."""
    content, table = settled_posts(desk), folder / MARKS_TABLE
    if table.exists() and table.read_bytes() == content:
        return
    images = {name for line in content.splitlines() for name in json.loads(line)["image"]}
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name in images:
        if not (folder / name).exists():
            with replacing(folder / name, folder / ".image.part") as draft:
                shutil.copyfile(desk.folder / name, draft)
    write_bytes(table, content)
    for path in folder.glob("images/*"):
        if f"images/{path.name}" not in images:
            path.unlink()
