"""Delete posts from a desk: on request and for good, or when they are old and no one has marked them."""

import json
import sqlite3
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta

from eanbs.cache import DiskCache
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks_table import MarksTable, require_every_mark
from eanbs.desk.storage.removal import remove_items, remove_unused_files
from eanbs.desk.storage.schema import MARKS, POSTS
from eanbs.errors import EanbsError
from eanbs.files import remove_drafts
from eanbs.jobs.output import remove_rows
from eanbs.sources.forgotten import Found

_NAMED = "posts.id IN (SELECT value FROM json_each(:ids))"
_ONLY_THEIRS = f"""
SELECT id, key, claim FROM items WHERE id IN (SELECT item FROM posts WHERE {_NAMED})
AND NOT EXISTS (SELECT 1 FROM posts WHERE item = items.id AND NOT {_NAMED})
"""
_EXPIRED = """
SELECT item, key FROM posts CROSS JOIN items ON items.id = item WHERE day < :limit
AND NOT EXISTS (SELECT 1 FROM posts AS later WHERE later.item = posts.item AND later.day >= :limit) GROUP BY item
"""


def find_posts(desk: Desk, ids: Collection[str]) -> set[Found]:
    query = f"SELECT posts.id, text, coalesce(files ->> 0, '') FROM posts JOIN items ON items.id = item WHERE {_NAMED}"
    with desk.opened() as db:
        return set(map(Found._make, db.execute(query, {"ids": json.dumps(list(ids))})))


def forget_posts(desk: Desk, ids: Collection[str]) -> str:
    """Say what was removed. The posts' rows go after all that is found through them, so a second run can finish."""
    named = {"ids": json.dumps(list(ids))}
    with desk.lock("adding"), desk.lock("table"), desk.opened() as db:
        require_every_mark(desk, db)
        files = f"SELECT value FROM posts CROSS JOIN items ON items.id = item, json_each(files) WHERE {_NAMED}"
        DiskCache().forget([file for (file,) in db.execute(files, named)])
        items = db.execute(_ONLY_THEIRS, named).fetchall()
        with db:
            marks = _empty_marks(db, [item["key"] for item in items])
        with db:
            sightings = _remove_sightings(db, ids)
            posts = db.execute(f"DELETE FROM posts WHERE {_NAMED}", named).rowcount
            # A claim that goes on under a copy must not keep the vector of the text that goes.
            db.executemany("UPDATE claims SET vector = zeroblob(length(vector)) WHERE id = ?", [a[:1] for a in items])
            remove_items(db, [item["id"] for item in items])
            db.execute("INSERT INTO search (search) VALUES ('optimize')")  # Until then it keeps deleted words.
        pictures = remove_unused_files(desk, db)
        MarksTable(desk, db).rewrite()
        desk.picture_search.unlink(missing_ok=True)
        remove_rows(desk.scores, ids)
        remove_drafts(desk.folder)
        for name in (MARKS, POSTS):
            _leave_no_deleted_bytes(desk, name)
    return f"{posts:,} posts, {marks:,} marks, {pictures:,} picture files and {sightings:,} sightings on other cards"


def _empty_marks(db: sqlite3.Connection, keys: list[str]) -> int:
    """A note may quote the post. The rows stay, since a mark's number must never be given out again."""
    listed = """item IN (
        WITH RECURSIVE versions (key) AS (
            SELECT value FROM json_each(?)
            UNION SELECT removed.key FROM removed JOIN versions ON successor = versions.key
        ) SELECT key FROM versions
    )"""
    db.execute(f"DELETE FROM labels WHERE {listed}", [json.dumps(keys)])
    emptying = f"UPDATE marks SET label = NULL, note = '' WHERE {listed} AND label IS NOT NULL"
    return db.execute(emptying, [json.dumps(keys)]).rowcount


def _remove_sightings(db: sqlite3.Connection, ids: Collection[str]) -> int:
    """Other posts' cards may show a forgotten one as a labelled post that was seen before."""
    removed = 0
    for item, stored in db.execute("SELECT id, seen FROM items WHERE seen IS NOT NULL").fetchall():
        seen = json.loads(stored)
        kept = {
            about: each | {"posts": [a for a in each["posts"] if a["id"] not in ids]} for about, each in seen.items()
        }
        if kept != seen:
            shown = {about: each for about, each in kept.items() if each["posts"]}
            removed += db.execute("UPDATE items SET seen = ? WHERE id = ?", [json.dumps(shown), item]).rowcount
    return removed


def _leave_no_deleted_bytes(desk: Desk, name: str) -> None:
    with desk.opened(name) as db:
        db.execute("VACUUM")
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise EanbsError(f"Another program keeps reading {desk.folder / name}. Stop it, and run this again.")


def first_day_kept(retention_days: int) -> date:
    return datetime.now(UTC).date() - timedelta(days=retention_days)


def expire_posts(desk: Desk, retention_days: int) -> int:
    """Delete the items that no one has marked and that were last added before then. The caller holds the lock."""
    with desk.opened() as db:
        old = db.execute(_EXPIRED, {"limit": first_day_kept(retention_days).isoformat()}).fetchall()
        items = [id for id, key in old if not db.execute("SELECT 1 FROM marks WHERE item = ?", [key]).fetchone()]
    # This connection reads no marks, so it holds none back from their file.
    with desk.opened(POSTS) as db:
        with db:
            remove_items(db, items, were_marked=False)
        remove_unused_files(desk, db)
    return len(items)
