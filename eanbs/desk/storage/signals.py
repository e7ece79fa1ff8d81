"""Keep each claim's counts and signals in step with its items."""

import sqlite3
from collections.abc import Iterable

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


def update_signals(db: sqlite3.Connection, claims: Iterable[int]) -> None:
    db.executemany(_UPDATE, ({"id": claim} for claim in sorted(set(claims))))
