"""Recover a damaged desk from its remaining files."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from eanbs.desk.adding.addition import Addition, add_items, adding_to
from eanbs.desk.adding.items import Unread, items_of
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import NO_DAY, Desk
from eanbs.desk.storage.marks import Mark, Marks
from eanbs.desk.storage.marks_table import MarkedPost, MarksTable, lacks_mark, lacks_post, stored_rows
from eanbs.desk.storage.schema import MARKS, POSTS
from eanbs.sources import reader
from eanbs.storage.sqlite import connect, is_damage

log = logging.getLogger(__name__)


def recover(folder: Path, tools: Callable[[], Tools]) -> None:
    """Rebuild what a desk has lost. Idempotent, and deletes no data. `tools` is called only if posts are lost."""
    desk = Desk.at(folder)
    with desk.lock("adding"):
        damaged = [name for name in (MARKS, POSTS) if not _is_sound(folder / name)]
        encoders = tools() if POSTS in damaged else None  # This may raise, so it comes before any change.
        rows = list(stored_rows(desk))
        for name in damaged:
            _set_aside(desk, name)
            desk.create(name)
        with desk.opened() as db:
            lost = (row["desk"] for row in rows if lacks_mark(db, row))
            marks = Marks(db).import_marks({(row["item"], Mark(**each)): 0 for row in lost for each in row["marks"]})
            posts = [row for row in rows if lacks_post(db, row)]
            if posts:
                _add_again(desk, posts, encoders or tools())
            MarksTable(desk, db).update()
    log.info("Recovered %s, with %s marks and %s posts that were lost.", folder, f"{marks:,}", f"{len(posts):,}")
    if POSTS in damaged:
        log.info("Only marked posts could come back. Add your tables again with `eanbs review`; no mark is lost by it.")


def _is_sound(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        with closing(connect(path, "rw")) as db:
            has_tables = db.execute("PRAGMA user_version").fetchone()[0]
            return has_tables and db.execute("PRAGMA quick_check").fetchone()[0] == "ok"
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return False
        raise


def _set_aside(desk: Desk, name: str) -> None:
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S}"
    for path in list(desk.folder.glob(f"{name}*")):
        kept = path.rename(path.with_name(f"damaged-{stamp}-{path.name}"))
        log.info("%s is kept as %s.", path.name, kept.name)
    if name == POSTS:
        desk.picture_search.unlink(missing_ok=True)


def _add_again(desk: Desk, rows: Sequence[MarkedPost], tools: Tools) -> None:
    """Add lost posts again under their original item keys, which their marks refer to."""
    cells = ({role: row[role] for role in ("id", "text", "created_at", "event", "url")} for row in rows)
    images = (tuple(desk.image(Path(name).name) for name in row["image"]) for row in rows)
    posts = [reader.Row(own["id"], own, files) for own, files in zip(cells, images, strict=True)]
    with adding_to(desk, tools) as (db, marks, gallery):
        items = items_of(posts, [{}] * len(posts), gallery)
        for item, row in zip(items, rows, strict=True):
            item.key = row["desk"]["item"]
            item.posts = [item.posts[0]._replace(reach=row["desk"].get("reach"))]
            item.unread += [Unread(*each) for each in row["desk"]["unread"]]
        add_items(desk, db, marks, gallery, items, Addition(tools, day=NO_DAY))
        days = ((row["desk"].get("day", NO_DAY), row["id"], row["desk"]["item"]) for row in rows)
        db.executemany("UPDATE posts SET day = ? WHERE id = ? AND item = (SELECT id FROM items WHERE key = ?)", days)
