"""Findings: the posts of a claim that have the same label, with their notes, their reach and their days."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from eanbs.desk.storage.folder import POST_DATE
from eanbs.desk.storage.marks import Label, Mark, person_of
from eanbs.desk.storage.search import all_words, stills_of
from eanbs.preprocessing.ocr.picture_words import with_words

Short = Annotated[str, StringConstraints(max_length=100)]

_FOUND = """
SELECT claim, label FROM labels CROSS JOIN items ON key = item
WHERE label != 'disputed' AND :label IN ('', label) AND (:reviewer || :since = '' AND :until = '9' OR EXISTS (
    SELECT 1 FROM last_marks AS own WHERE own.item = key AND own.label = labels.label AND at BETWEEN :since AND :until
    AND (:reviewer = '' OR person = person_of(:reviewer))
))
GROUP BY claim, label ORDER BY max(mark) DESC
"""
_ITEMS = """
SELECT items.id, key, files FROM items CROSS JOIN labels ON item = key
WHERE claim = ? AND label = ? ORDER BY items.id != claim, items.id
"""
_AGREEING = """
SELECT label, who, at, settles, note, step FROM last_marks WHERE item = ? AND label = ? ORDER BY id
"""
"""Includes the agreeing marks that a settlement has superseded."""
_POSTS_BY_DAY = f"""
SELECT coalesce({POST_DATE}, date()),
    count(own.label), count(*) - count(own.label), total(iif(own.label IS NULL, 0, reach))
FROM items LEFT JOIN labels AS own ON own.item = key LEFT JOIN labels AS earlier ON earlier.item = copy_of
CROSS JOIN posts ON posts.item = items.id WHERE claim = ? AND coalesce(own.label, earlier.label) = ? GROUP BY 1
"""


class Filter(BaseModel):
    label: Label | Annotated[str, StringConstraints(max_length=0)] = ""
    reviewer: Short = ""
    since: Short = ""
    until: Short = "9"
    """`since` and `until` bound the time of a mark, in UTC."""


@dataclass(frozen=True)
class Finding:
    post: str
    """The key of its first item."""
    label: Label
    text: str
    words: str
    picture: str | None
    reviewers: list[str]
    marked_at: str
    notes: list[Mark]
    posts: int
    reach: int
    days: list[tuple[str, int, int]]
    """Each day, with its marked posts and with the copies that wait to be confirmed."""
    first_id: str
    first_url: str


def find(db: sqlite3.Connection, wanted: Filter) -> list[tuple[int, Label]]:
    """List the findings by their claims and labels, the latest first."""
    return list(map(tuple, db.execute(_FOUND, wanted.model_dump())))


def describe(db: sqlite3.Connection, found: Iterable[tuple[int, Label]]) -> Iterator[Finding]:
    for claim, label in found:
        first, *others = db.execute(_ITEMS, [claim, label]).fetchall()
        marks = [Mark(*row) for item in (first, *others) for row in db.execute(_AGREEING, [item["key"], label])]
        text, *words = all_words(db, first["id"])
        days = db.execute(_POSTS_BY_DAY, [claim, label]).fetchall()
        post = db.execute("SELECT id, url FROM posts WHERE item = ? ORDER BY created_at", [first["id"]]).fetchone()
        yield Finding(
            post=first["key"],
            label=label,
            text=text,
            words=with_words("", *words).strip(),
            picture=next((stills_of(db, file)[0]["key"] for file in json.loads(first["files"])), None),
            reviewers=list({person_of(mark.who): mark.who for mark in marks}.values()),
            marked_at=max(mark.at for mark in marks),
            notes=list({(person_of(mark.who), mark.note): mark for mark in marks if mark.note}.values()),
            posts=sum(day[1] for day in days),
            reach=int(sum(day[3] for day in days)),
            days=[tuple(day)[:3] for day in days],
            first_id=post["id"],
            first_url=post["url"],
        )


def reviewers(db: sqlite3.Connection) -> list[str]:
    return [who for who, _ in db.execute("SELECT who, max(id) FROM marks GROUP BY person")]
