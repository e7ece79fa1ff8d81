"""Read fact-checks as they are published: as ClaimReview, as an answer of Google's Fact Check API, or as a table."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from eanbs.errors import EanbsError
from eanbs.hashing import digest
from eanbs.preprocessing.text import MAX_CHARACTERS, clean
from eanbs.sources.cells import as_text, kept_key
from eanbs.sources.columns import Columns, plain
from eanbs.sources.json_files import read_values
from eanbs.sources.layouts import follow
from eanbs.sources.tables import is_table, read_table
from eanbs.sources.text_files import format_suffix

log = logging.getLogger(__name__)

MAX_DOCUMENT = 500_000_000
"""The feed of Data Commons is one document, and is larger than a document of posts may be."""
_MAX_DEPTH = 12


@dataclass(frozen=True)
class FactCheck:
    id: str
    """It is empty if the source gives none."""
    claim: str
    title: str = ""
    summary: str = ""
    rating: str = ""
    publisher: str = ""
    date: str = ""
    url: str = ""

    @property
    def derived_ids(self) -> tuple[str, str]:
        """Name a fact-check by its link, and else also by its claim, since one article may check several."""
        own = digest(self.claim.encode())[:8]
        return self.url or own, f"{self.url}#{own}"


FIELDS = [field.name for field in fields(FactCheck)]

_CLAIM_REVIEW = {
    "claim": "claimReviewed",
    "title": "headline || name",
    "summary": "description || reviewBody || reviewRating.ratingExplanation",
    "rating": "to_array(reviewRating)[0] | alternateName || name",
    "publisher": "to_array(author || publisher)[0] | name || url || @",
    "date": "datePublished",
    "url": "url",
}
_GOOGLE = {
    "claim": "text",
    "title": "title",
    "rating": "textualRating",
    "publisher": "publisher.name || publisher.site",
    "date": "reviewDate",
    "url": "url",
}
_COLUMNS = Columns(("id", "text"), ("url", "created_at"), {"text": "claim"}, keep_all=True)
_OTHER_NAMES = {"headline": "title", "description": "summary", "verdict": "rating", "textualrating": "rating"}


def read_fact_checks(path: Path) -> list[FactCheck]:
    """Read a file, or the files in a folder."""
    if not path.exists():
        raise EanbsError(f"{path} does not exist.")
    if path.is_dir():
        files = sorted(each for each in path.iterdir() if is_table(each) or format_suffix(each) == ".jsonld")
        return [check for file in files for check in read_fact_checks(file)]
    checks = []
    if format_suffix(path) in (".json", ".jsonld", ".jsonl", ".ndjson"):
        values = [value for _, value in read_values(path, None, MAX_DOCUMENT)]
        if all(value in ({}, [], {"claims": []}) for value in values):  # Google answers so if it finds nothing.
            return []
        checks = list(_reviews_in(values))
    checks = checks or list(_table_rows(path))
    with_claim = [check for check in checks if clean(check.claim)]
    if len(with_claim) < len(checks):
        log.warning("%s fact-checks in %s have no claim, and are left out.", f"{len(checks) - len(with_claim):,}", path)
    return with_claim


def _reviews_in(value: Any, depth: int = 0) -> Iterator[FactCheck]:
    """Find the reviews wherever they stand, as in a feed's items or a page's `@graph`."""
    if isinstance(value, dict) and ("claimReviewed" in value or value.get("@type") == "ClaimReview"):
        yield _by_paths(_CLAIM_REVIEW, value)
    elif isinstance(value, dict) and isinstance(reviews := value.get("claimReview"), list):
        yield from (_by_paths(_GOOGLE, {**value, **review}) for review in reviews if isinstance(review, dict))
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _reviews_in(inner, depth + 1)


def _by_paths(paths: dict[str, str], record: dict[str, Any]) -> FactCheck:
    return FactCheck("", **{name: _plain_value(follow(path, record)) for name, path in paths.items()})


def _plain_value(value: Any) -> str:
    """JSON-LD may give any value as a list, or with its language."""
    value = value[0] if isinstance(value, list) and value else value
    value = value.get("@value") if isinstance(value, dict) else value
    return as_text(value).strip()[:MAX_CHARACTERS] if isinstance(value, str) else ""


def _table_rows(path: Path) -> Iterator[FactCheck]:
    try:
        for cells in read_table(path, _COLUMNS):
            others = {plain(key.removeprefix(kept_key(""))): cell for key, cell in cells.items()}
            values = {_OTHER_NAMES.get(name, name): cell for name, cell in others.items()}
            values |= {"claim": cells["text"], "date": cells.get("created_at", "")}
            yield FactCheck(**{name: _plain_value(values.get(name)) for name in FIELDS})
    except EanbsError as error:
        remedy = "Fact-checks are ClaimReview, or a table in UTF-8 with the columns id and claim."
        raise EanbsError(f"{error.args[0].strip()} {remedy}") from error
