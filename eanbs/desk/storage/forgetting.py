"""Delete posts from a desk for good: on request, or when they are old and no one has marked them."""

import json
import sqlite3
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks_table import MarksTable, require_every_mark
from eanbs.desk.storage.removal import remove_items, remove_unused_files
from eanbs.desk.storage.schema import MARKS, POSTS
from eanbs.desk.storage.signals import note_older_pictures, update_signals
from eanbs.errors import EanbsError
from eanbs.fact_checks.fact_check import finding_at
from eanbs.jobs.output import remove_rows
from eanbs.sources.forgotten import ForgetRequest, FoundPost
from eanbs.storage.cache import DiskCache
from eanbs.storage.files import remove_drafts

_POSTS = (
    "SELECT posts.rowid, posts.id, day, item, key, claim, text, files, pictures "
    "FROM posts CROSS JOIN items ON items.id = item"
)
_NAMED = f"{_POSTS} WHERE posts.id IN (SELECT value FROM json_each(?)) AND instr(text, ?)"
_EXPIRED = f"{_POSTS} WHERE day < ? AND NOT EXISTS (SELECT 1 FROM marks WHERE marks.item = key)"
_VERSIONS = """
WITH RECURSIVE versions (key) AS (
    SELECT value FROM json_each(?) UNION SELECT removed.key FROM removed JOIN versions ON successor = versions.key
) SELECT key FROM versions
"""


def find_posts(desk: Desk, request: ForgetRequest) -> Iterator[tuple[FoundPost, str]]:
    """Yield the named posts, each with the day on which it was last added."""
    with desk.opened() as db:
        for post in db.execute(_NAMED, [json.dumps(list(request.ids)), request.words]).fetchall():
            yield FoundPost(post["id"], post["text"], frozenset(json.loads(post["files"]))), post["day"]


def forget_posts(desk: Desk, request: ForgetRequest) -> str:
    """Remove the named posts, and return a summary of what was deleted."""
    with desk.lock("adding"), desk.opened() as db:
        posts = db.execute(_NAMED, [json.dumps(list(request.ids)), request.words]).fetchall()
        with db:
            sightings = _remove_sightings(db, request)
        # The scores are those of the latest addition, and another post with one of these ids may have come in it.
        latest = "SELECT rowid FROM posts WHERE id = ? ORDER BY day DESC, rowid DESC"
        scored = [post["id"] for post in posts if db.execute(latest, [post["id"]]).fetchall()[0][0] == post["rowid"]]
        remove_rows(desk.scores, scored)
        removed = _remove(desk, db, posts)
    return f"{removed} and {sightings:,} sightings on other cards"


def first_day_kept(retention_days: int) -> date:
    return datetime.now(UTC).date() - timedelta(days=retention_days)


def expire_posts(desk: Desk, retention_days: int) -> int:
    """Remove the unmarked posts past the retention period, and return their count. The caller holds the lock."""
    with desk.opened() as db:
        if posts := db.execute(_EXPIRED, [first_day_kept(retention_days).isoformat()]).fetchall():
            _remove(desk, db, posts)
    return len(posts)


def _remove(desk: Desk, db: sqlite3.Connection, posts: list[sqlite3.Row]) -> str:
    """Erase posts from disk. Their rows outlast what is looked up through them, so that a rerun can finish."""
    going = {post["rowid"] for post in posts}
    rows_of = "SELECT rowid FROM posts WHERE item = ?"
    items = {post["item"]: post["key"] for post in posts}
    items = {
        id: key for id, key in items.items() if all(row in going for (row,) in db.execute(rows_of, [id]).fetchall())
    }
    keys = {key for (key,) in db.execute(_VERSIONS, [json.dumps(list(items.values()))])}
    with desk.lock("table"):
        require_every_mark(desk, db)
        DiskCache().forget({file for post in posts for file in json.loads(post["files"])})
        with db:
            marks = _empty_marks(db, keys)
        with db:
            _remove_findings(db, keys if marks else set())
            db.executemany("DELETE FROM posts WHERE rowid = ?", ([row] for row in going))
            # A claim that survives through a near-duplicate must not keep the deleted text's embedding.
            db.executemany("UPDATE claims SET vector = zeroblob(length(vector)) WHERE id = ?", ([id] for id in items))
            remove_items(db, items, were_marked=bool(marks))
            no_longer_older = note_older_pictures(db, {each for post in posts for each in json.loads(post["pictures"])})
            update_signals(db, [*(post["claim"] for post in posts), *no_longer_older])
            db.execute("INSERT INTO search (search) VALUES ('optimize')")  # Purges deleted words from FTS5.
        pictures = remove_unused_files(desk, db)
        MarksTable(desk, db).rewrite()
    desk.picture_search.unlink(missing_ok=True)
    remove_drafts(desk.folder)
    _vacuum(desk)
    return f"{len(posts):,} posts, {marks:,} marks, {pictures:,} picture files"


def _empty_marks(db: sqlite3.Connection, keys: set[str]) -> int:
    """Blank these items' marks, and return their count. The rows stay, so that no mark id is reused."""
    rows = [(key,) for key in keys]
    db.executemany("DELETE FROM labels WHERE item = ?", rows)
    return max(db.executemany("UPDATE marks SET label = NULL, note = '' WHERE item = ?", rows).rowcount, 0)


def _remove_findings(db: sqlite3.Connection, keys: set[str]) -> None:
    """Remove these items' findings from other items' matches, since a finding holds the text and the note."""
    query = "SELECT id, claim, matches FROM items WHERE instr(matches, '?post=')"
    for item, claim, stored in db.execute(query).fetchall() if keys else ():
        kept = json.dumps([each for each in json.loads(stored) if finding_at(each["check"]["url"]) not in keys])
        if kept != stored:
            db.execute("UPDATE items SET matches = ? WHERE id = ?", [kept, item])
            update_signals(db, [claim])


def _remove_sightings(db: sqlite3.Connection, request: ForgetRequest) -> int:
    """Remove the named posts from the items' sightings, and return the number of changed items."""
    removed = 0
    for item, stored, pictures in db.execute("SELECT id, seen, pictures FROM items WHERE seen IS NOT NULL").fetchall():
        seen = json.loads(stored)
        kept = {
            about: each | {"posts": [post for post in each["posts"] if not request.has(post["id"], post["text"])]}
            for about, each in seen.items()
        }
        if kept != seen:
            shown = {about: each for about, each in kept.items() if each["posts"]}
            removed += db.execute("UPDATE items SET seen = ? WHERE id = ?", [json.dumps(shown), item]).rowcount
            update_signals(db, note_older_pictures(db, json.loads(pictures)))
    return removed


def _vacuum(desk: Desk) -> None:
    for name in (MARKS, POSTS):
        with desk.opened(name) as db:
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise EanbsError(f"Another program keeps reading {desk.folder / name}. Stop it, and run this again.")
