"""Notice an old picture under a new caption, which is the commonest fake, and which no score shows."""

import json
import sqlite3
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache

from eanbs.desk.adding.items import Item
from eanbs.desk.storage.folder import NO_DAY

PRIOR = 0.8
"""Such a claim is ranked as if its score were at least this."""
_SAME_NEWS = timedelta(days=2)
"""Within this time, many people put their own words under one news photograph."""

_MARKED_SHOWINGS = f"""
SELECT claim, min(substr(coalesce(nullif(created_at, ''), nullif(day, '{NO_DAY}')), 1, 10)) FROM showings
CROSS JOIN items ON items.id = showings.item CROSS JOIN posts ON posts.item = items.id
WHERE picture = ? AND is_marked(key) GROUP BY claim
"""


def note_older_pictures(db: sqlite3.Connection, items: Sequence[Item], day: str) -> None:
    """Store the first day on which an item's picture had another caption. It is empty if that day is unknown."""
    marked = cache(lambda picture: dict(map(tuple, db.execute(_MARKED_SHOWINGS, [picture]))))
    for item in (each for each in items if each.files and each.text.strip()):
        (seen,) = db.execute("SELECT seen FROM items WHERE id = ?", [item.id]).fetchone()
        sightings = [each for about, each in json.loads(seen or "{}").items() if about in item.file_keys]
        labelled = [post["date"] or "" for each in sightings if not each["same_caption"] for post in each["posts"]]
        here = [first for each in item.pictures if item.claim not in marked(each) for first in marked(each).values()]
        posted = min(post.created_at[:10] for post in item.posts)
        then = date.fromisoformat(posted or day)
        older = [each for each in labelled + here if each and then - date.fromisoformat(each) >= _SAME_NEWS]
        may_be_older = labelled and not (posted and all(labelled))
        first = min(older, default="" if may_be_older else None)
        db.execute("UPDATE items SET older = ? WHERE id = ?", [first, item.id])
