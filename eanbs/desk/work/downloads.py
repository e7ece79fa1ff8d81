"""Export findings: as CSV for a spreadsheet, and as ClaimReview for `eanbs index`."""

import json
import re
import sqlite3
from collections.abc import Iterable

from eanbs.copies.texts import wording
from eanbs.desk.line_keys import as_shown
from eanbs.desk.work.display import Json
from eanbs.desk.work.findings import Finding
from eanbs.preprocessing.text.cleaning import clean
from eanbs.storage.spreadsheets import BOM, csv_lines

_REPOST = re.compile(r"^(?:RT @\S+\s+)+")
_COLUMNS = ("label", "claim", "note", "reviewer", "marked_at", "posts", "reach", "first_day", "last_day")
_NO_LONGER_FAKE = """
SELECT item, max(at) FROM marks WHERE item NOT IN (SELECT item FROM labels WHERE label = 'fake') GROUP BY item
HAVING max(label = 'fake') OR item IN (SELECT key FROM removed)
"""


def as_csv(findings: Iterable[Finding], address: str) -> bytes:
    rows = (
        [
            *(each.label, as_shown(" ".join(filter(None, (each.text, each.words)))), _note(each)),
            *(", ".join(each.reviewers), each.marked_at, each.posts, each.reach, each.days[0][0], each.days[-1][0]),
            *(each.first_id, each.first_url, _link(each.post, address)),
        ]
        for each in findings
    )
    return BOM + csv_lines([(*_COLUMNS, "post_id", "post_url", "card"), *rows])


def as_claim_reviews(db: sqlite3.Connection, findings: Iterable[Finding], address: str) -> bytes:
    """Write a review of each fake, and withdraw every earlier one that no longer stands.

    A post that is marked real may be a debunk, so its mark is no rating of the claim that it names.
    """
    reviews = [_claim_review(finding, address) for finding in findings if finding.label == "fake" and _claim(finding)]
    withdrawals = [
        {
            "@context": "https://schema.org",
            "@type": "DeleteAction",
            "object": {"url": _link(key, address)},
            "endTime": at,
        }
        for key, at in db.execute(_NO_LONGER_FAKE)
    ]
    return json.dumps(reviews + withdrawals, ensure_ascii=False, indent=1).encode()


def _claim_review(finding: Finding, address: str) -> Json:
    return {
        "@context": "https://schema.org",
        "@type": "ClaimReview",
        "url": _link(finding.post, address),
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
    is_shared = len(finding.reviewers) > 1
    return "\n".join(f"{mark.who}: {mark.note}" if is_shared else mark.note for mark in finding.notes)


def _link(post: str, address: str) -> str:
    return f"{address}?post={post}"
