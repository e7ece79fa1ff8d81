"""Keep the signals by which claims are ranked in step with their items."""

import json
import sqlite3
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

from eanbs.desk.storage.folder import POST_DATE

# A finding's link ends with its post's key. A claim's match with its own finding is excluded, as label leakage.
_UPDATE = """
UPDATE claims SET
    (posts, reach, older) = (
        SELECT count(*), total(posts.reach), count(items.older) > 0 FROM items JOIN posts ON item = items.id
        WHERE claim = :id
    ),
    score = (SELECT p_fake FROM items WHERE id = :id),
    match = (
        SELECT coalesce(max(json_extract(value, '$.similarity')), 0) FROM items, json_each(matches) WHERE claim = :id
        AND substr(json_extract(value, '$.check.url'), -32) NOT IN (SELECT key FROM items WHERE claim = :id)
    )
WHERE id = :id
"""
_SAME_NEWS = timedelta(days=2)
"""Within this time, many people put their own words under one news photograph."""

_SHOWING = "FROM showings CROSS JOIN items ON items.id = showings.item CROSS JOIN posts ON posts.item = items.id"
_FIRST_DAYS = f"SELECT claim, min({POST_DATE}) {_SHOWING} WHERE picture = ? GROUP BY claim"
_CAPTIONED = f"""
SELECT items.id, claim, files, pictures, seen, older, min(created_at) AS posted, min({POST_DATE}) AS day {_SHOWING}
WHERE picture = ? AND trim(text) != '' GROUP BY items.id
"""


def update_signals(db: sqlite3.Connection, claims: Iterable[int]) -> None:
    db.executemany(_UPDATE, ({"id": claim} for claim in sorted(set(claims))))


def note_older_pictures(db: sqlite3.Connection, pictures: Iterable[str]) -> set[int]:
    """Update `older` on each captioned item with one of these pictures, and return the changed claims.

    An old picture under a new caption is the commonest kind of fake, and one that the score misses.
    `older` is the picture's first day under another caption, on the desk or in labelled posts. It is empty if unknown.
    """

    @cache
    def first_days(picture: str) -> tuple[str, dict[int, str]]:
        by_claim = {claim: day for claim, day in db.execute(_FIRST_DAYS, [picture]) if day}
        return min(by_claim.values(), default=""), by_claim

    changed = set()
    for item in (item for picture in pictures for item in db.execute(_CAPTIONED, [picture]).fetchall()):
        sightings = [each for about, each in json.loads(item["seen"] or "{}").items() if about in item["files"]]
        labelled = [post["date"] or "" for each in sightings if not each["same_caption"] for post in each["posts"]]
        showings = map(first_days, json.loads(item["pictures"]))
        older = [first for first, by_claim in showings if _is_long_before(first, by_claim.get(item["claim"]))]
        older += [first for first in labelled if _is_long_before(first, item["day"])]
        may_be_older = labelled and not (item["posted"] and all(labelled))
        if (first := min(older, default="" if may_be_older else None)) != item["older"]:
            db.execute("UPDATE items SET older = ? WHERE id = ?", [first, item["id"]])
            changed.add(item["claim"])
    return changed


def _is_long_before(first: str | None, later: str | None) -> bool:
    return bool(first and later and date.fromisoformat(later) - date.fromisoformat(first) >= _SAME_NEWS)
