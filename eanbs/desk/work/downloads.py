"""Findings as files: a table for a spreadsheet, and ClaimReview for `eanbs index`."""

import json
import re
import sqlite3
from collections.abc import Iterable

from eanbs.copies.texts import wording
from eanbs.desk.saying import as_shown
from eanbs.desk.work.findings import Finding
from eanbs.desk.work.shown import Json
from eanbs.preprocessing.text import clean
from eanbs.spreadsheets import BOM, csv_lines

_REPOST = re.compile(r"^(?:RT @\S+\s+)+")
_COLUMNS = ("label", "claim", "note", "reviewer", "marked_at", "posts", "reach", "first_day", "last_day")
_BESIDE_A_FAKE = """
SELECT 1 FROM items AS own CROSS JOIN items AS other ON other.claim = own.claim CROSS JOIN labels ON item = other.key
WHERE own.key = ? AND label = 'fake'
"""


def as_csv(findings: Iterable[Finding], address: str) -> bytes:
    rows = (
        [
            *(each.label, as_shown(" ".join(filter(None, (each.text, each.words)))), _note(each)),
            *(", ".join(each.reviewers), each.marked_at, each.posts, each.reach, each.days[0][0], each.days[-1][0]),
            *(each.first_id, each.first_url, _link(each, address)),
        ]
        for each in findings
    )
    return BOM + csv_lines([(*_COLUMNS, "post_id", "post_url", "card"), *rows])


def as_claim_reviews(db: sqlite3.Connection, findings: Iterable[Finding], address: str) -> bytes:
    """A debunk or a question that quotes a fake is left out, or the fake's next copy would match a rating of "Real"."""
    rated = (
        each for each in findings if each.label == "fake" or not db.execute(_BESIDE_A_FAKE, [each.post]).fetchone()
    )
    reviews = [_claim_review(each, address) for each in rated if _claim(each)]
    return json.dumps(reviews, ensure_ascii=False, indent=1).encode()


def _claim_review(finding: Finding, address: str) -> Json:
    return {
        "@context": "https://schema.org",
        "@type": "ClaimReview",
        "url": _link(finding, address),
        "claimReviewed": _claim(finding),
        "reviewRating": {"@type": "Rating", "alternateName": finding.label.capitalize()},
        "reviewBody": _note(finding),
        "author": [{"@type": "Person", "name": name} for name in finding.reviewers],
        "datePublished": finding.marked_at,
    }


def _claim(finding: Finding) -> str:
    text = _REPOST.sub("", clean(finding.text))
    return text if wording(text) and len(text) >= len(finding.words) else f"{text} {finding.words}".strip()


def _note(finding: Finding) -> str:
    return "\n".join(mark.note for mark in finding.notes)


def _link(finding: Finding, address: str) -> str:
    return f"{address}?post={finding.post}"
