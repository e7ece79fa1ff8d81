"""Delete items from a desk, and keep their claims and cards consistent."""

import sqlite3
from collections.abc import Iterable

from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.search import remove_from_search
from eanbs.desk.storage.signals import update_signals
from eanbs.storage.cache import DiskCache

_TRACES = (
    """DELETE FROM bands WHERE item = :id AND band IN (
        SELECT value FROM wordings, json_each(bands_of(signature)) WHERE item = :id
    )""",
    "DELETE FROM wordings WHERE item = :id",
    "DELETE FROM showings WHERE item = :id AND picture IN (SELECT value FROM json_each(:pictures))",
    "DELETE FROM posts WHERE item = :id",
    "DELETE FROM items WHERE id = :id",
    "UPDATE items SET copy_of = NULL WHERE claim = :claim AND copy_of = :key",
)


def remove_items(db: sqlite3.Connection, ids: Iterable[int], were_marked: bool = True) -> None:
    """Delete items. If they may have had marks, leave tombstones, so that orphaned marks do not look like damage."""
    claims = []
    for id in sorted(ids, reverse=True):
        item = db.execute("SELECT id, key, claim, pictures FROM items WHERE id = ?", [id]).fetchone()
        remove_from_search(db, id)
        for statement in _TRACES:
            db.execute(statement, dict(item))
        if were_marked:
            db.execute("INSERT OR IGNORE INTO removed (key) VALUES (?)", [item["key"]])
        claims.append(_rekey_claim(db, id) if item["claim"] == id else item["claim"])
    update_signals(db, filter(None, claims))


def _rekey_claim(db: sqlite3.Connection, claim: int) -> int | None:
    """Re-key a claim and its card after its first item is deleted. Return its new id, or None if it is empty."""
    (heir,) = db.execute("SELECT min(id) FROM items WHERE claim = ?", [claim]).fetchone()
    if heir:
        db.execute("UPDATE items SET claim = ? WHERE claim = ?", [heir, claim])
        db.execute("UPDATE claims SET id = ?, why = NULL WHERE id = ?", [heir, claim])
    else:
        db.execute("DELETE FROM claims WHERE id = ?", [claim])
    (first,) = db.execute("SELECT min(id) FROM claims WHERE card = ?", [claim]).fetchone()
    db.execute("UPDATE claims SET card = ? WHERE card = ?", [heir or first, claim])
    return heir


def remove_unused_files(desk: Desk, db: sqlite3.Connection) -> int:
    """Delete the files that no item shows, and return their number. The caller holds the lock for adding."""
    with db:
        db.execute("DELETE FROM files WHERE key NOT IN (SELECT value FROM items, json_each(items.files))")
        # The faiss index refers to a still by its row number, so the row is blanked and not deleted.
        db.execute("""
            UPDATE stills SET key = '', file = '', words = '', jpeg = NULL, embedding = zeroblob(length(embedding))
            WHERE file != '' AND file NOT IN (SELECT key FROM files)
        """)
    query = """
        SELECT key FROM files UNION SELECT key FROM stills
        UNION SELECT value FROM items, json_tree(seen) AS part WHERE seen IS NOT NULL AND part.key = 'image'
    """
    used = {key for (key,) in db.execute(query)}
    unused = [path for path in desk.folder.glob("images/*") if path.name not in used]
    DiskCache().forget([path.name for path in unused])
    for path in unused:
        path.unlink()
    return len(unused)
