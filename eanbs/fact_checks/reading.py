"""Read files of fact-checks: JSON, saved pages and tables."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from eanbs.errors import ColumnOption, EanbsError
from eanbs.fact_checks.claim_reviews import json_in_page, plain_value, rating_from, reviews_in
from eanbs.fact_checks.fact_check import FIELDS, FactCheck
from eanbs.preprocessing.text.cleaning import clean
from eanbs.sources.files.cells import Cells, kept_key
from eanbs.sources.files.json_files import read_values
from eanbs.sources.files.text_files import format_suffix, open_text
from eanbs.sources.roles.columns import Columns, plain
from eanbs.sources.roles.dates import parse_dates
from eanbs.sources.roles.mapping import NoTextColumn
from eanbs.sources.tables import is_table, read_table
from eanbs.storage.changes import is_junk

log = logging.getLogger(__name__)

MAX_DOCUMENT = 500_000_000
"""Size limit for one JSON document. It exceeds that for posts, since the Data Commons feed is one document."""
_MAX_PAGE = 20_000_000
_JSON, _PAGES = (".json", ".jsonld", ".jsonl", ".ndjson"), (".html", ".htm")

_USUAL_NAMES = {
    "id": "id",
    "claim": "claim claimreviewed claimtext statement",
    "title": "title headline",
    "summary": "summary description reviewbody",
    "rating": "rating verdict textualrating alternatename alternativename label",
    "rating_value": "ratingvalue",
    "best_rating": "bestrating",
    "publisher": "publisher publishername author",
    "date": "date datepublished reviewdate createdat publishedat timestamp",
    "url": "reviewurl reviewlink factcheckurl factchecklink url link permalink",
}


def read_files(path: Path, columns: Mapping[str, str]) -> Iterator[tuple[Path, list[FactCheck]]]:
    """Read a file, or the files in a folder. `columns` names the columns of a table's fields."""
    if not path.exists():
        raise EanbsError(f"{path} does not exist.")
    if unknown := columns.keys() - {*FIELDS}:
        raise EanbsError(f"A fact-check has no {min(unknown)!r}. Choose from: {', '.join(FIELDS)}.")
    if not path.is_dir():
        yield path, read_fact_checks(path, columns)
        return
    for file in sorted(each for each in path.iterdir() if not each.name.startswith(".") and not is_junk(each.name)):
        if not is_table(file) and format_suffix(file) not in _JSON + _PAGES:
            log.warning("%s is not read, since it is not named as JSON, a page or a table is.", file)
            continue
        try:
            yield file, read_fact_checks(file, columns)
        except NoTextColumn:
            if format_suffix(file) not in _JSON:
                raise
            log.warning("%s is not read, since it holds no ClaimReview and has no claim.", file)


def read_fact_checks(path: Path, columns: Mapping[str, str] | None = None) -> list[FactCheck]:
    if format_suffix(path) in _PAGES:
        with open_text(path, None) as page:
            checks = list(reviews_in(list(json_in_page(page.read(_MAX_PAGE), path))))
        if not checks:
            log.warning("%s is not read, since it holds no ClaimReview as JSON-LD.", path)
    elif format_suffix(path) in _JSON:
        values = [value for _, value in read_values(path, None, MAX_DOCUMENT)]
        is_empty = all(value in ({}, [], {"claims": []}) for value in values)  # Google answers so if it finds nothing.
        checks = list(reviews_in(values))
        if not checks and not is_empty:
            if format_suffix(path) == ".jsonld":
                raise NoTextColumn(f"{path} holds no ClaimReview.")
            checks = _table_rows(path, columns or {})
    else:
        checks = _table_rows(path, columns or {})
    with_claim = _with_plain_dates([check for check in checks if clean(check.claim)])
    if len(with_claim) < len(checks):
        log.warning("%s fact-checks in %s have no claim, and are left out.", f"{len(checks) - len(with_claim):,}", path)
    return with_claim


def _with_plain_dates(checks: list[FactCheck]) -> list[FactCheck]:
    """Normalise a file's dates to ISO 8601, including serial and day-first dates. Unparsed ones are kept."""
    instants, _ = parse_dates([check.date for check in checks])
    return [
        replace(check, date=instant.isoformat().removesuffix("T00:00:00+00:00")) if instant else check
        for check, instant in zip(checks, instants, strict=True)
    ]


def _table_rows(path: Path, named: Mapping[str, str]) -> list[FactCheck]:
    rows = _rows(path, named)
    names = [key.removeprefix(kept_key("")) for key in rows[0] if key.startswith(kept_key(""))]
    by_plain_name = {plain(name): name for name in reversed(names) if name not in named.values()}
    columns = {
        field: named.get(field, next((by_plain_name[each] for each in usual.split() if each in by_plain_name), ""))
        for field, usual in _USUAL_NAMES.items()
    }
    log.info("Reading %s: %s", path, "; ".join(f"{field}={name}" for field, name in columns.items() if name))
    if unread := [name for name in names if plain(name) not in map(plain, columns.values())]:
        log.warning("These columns of %s are not read: %s.", path, ", ".join(name[:40] for name in unread[:20]))

    def check(cells: Cells) -> FactCheck:
        values = {field: plain_value(cells.get(kept_key(name))) if name else "" for field, name in columns.items()}
        rating = rating_from(values.pop("rating"), values.pop("rating_value"), values.pop("best_rating"))
        return FactCheck(**values | {"claim": plain_value(cells["text"])}, rating=rating)

    return list(map(check, rows))


def _rows(path: Path, named: Mapping[str, str]) -> list[Cells]:
    """Read a table with the posts' reader, mapping the claim to `text` so that the reader can find the header."""
    keep = tuple(filter(None, named.values()))
    if "claim" in named:
        return list(read_table(path, Columns(("text",), (), {"text": named["claim"]}, keep, keep_all=True)))
    for name in _USUAL_NAMES["claim"].split():
        with suppress(NoTextColumn):
            return list(read_table(path, Columns(("text",), (), {"text": name}, keep, keep_all=True)))
    raise NoTextColumn(
        f"{path} holds no ClaimReview and has no 'claim' column. Name it with ", ColumnOption("claim", "NAME"), "."
    )
