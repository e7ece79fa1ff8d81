"""Extract fact-checks from JSON: nested schema.org ClaimReview, and the responses of two search services."""

import json
import logging
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from html import unescape
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from eanbs.fact_checks.fact_check import WITHDRAWN, FactCheck, finding_at
from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS
from eanbs.sources.files.cells import Record, as_text
from eanbs.sources.roles.layouts import query_path

log = logging.getLogger(__name__)

_MAX_DEPTH = 12
_RATING = "to_array(reviewRating || reviewRatings)[0]"
_APPEARANCES = 'to_array(itemReviewed)[].[url, sameAs, "@id", appearance, firstAppearance, type(@) == `"string"` && @]'
_PATHS = {
    "title": "headline || title || name",
    "summary": f"description || reviewBody || {_RATING}.ratingExplanation",
    "publisher": "to_array(author || publisher)[0] | name || site || url || @",
    "date": "dateModified || datePublished || reviewDate || publishedDate",
    "url": 'reviewUrl || url || (to_array(mainEntityOfPage)[0] | url || "@id" || @)',
}


def reviews_in(documents: Sequence[Any]) -> Iterator[FactCheck]:
    """Yield the fact-checks in some documents. An `@id` resolves in its own first, since pages may reuse ids."""
    parts = [part for document in documents for part in (document if isinstance(document, list) else [document])]
    everywhere = _by_id(_objects_in(parts))
    for part in parts:
        if isinstance(items := query_path("dataFeedElement", part), list):  # Of two versions, the later must come last.
            part = sorted(items, key=lambda item: str(query_path("dateModified || dateCreated", item)))
        objects = list(_objects_in(part))
        by_id = ChainMap(_by_id(objects), everywhere)
        for each in objects:
            if isinstance(markups := each.get("claimReviewMarkups"), list):
                _fill_in_markups(markups, each)
            elif each.get("@type") == "DeleteAction" and finding_at(url := plain_value(query_path("object.url", each))):
                yield FactCheck("", WITHDRAWN, date=plain_value(each.get("endTime")), url=url)
            elif kind := next((name for name in ("claimReview", "reviews") if name in each), None):
                # Here the object is the claim. Its own link and its author are those of the hoax.
                claim = {"claimReviewed": each.get("claimReviewed") or each.get("text")}
                reviews = query_path(f"to_array({kind})[?type(@) == 'object']", each) or [{}]
                own = (review for review in reviews if claim["claimReviewed"] and "claimReviewed" not in review)
                yield from (check for review in own for check in _checks(claim | review))
            elif "claimReviewed" in each or "ClaimReview" in str(each.get("@type")):
                yield from _checks({name: _resolved(name, value, by_id) for name, value in each.items()})


def _fill_in_markups(markups: list[Any], page: Record) -> None:
    """Turn the entries of a `pages.list` response into ClaimReviews, in place, by adding their page's fields."""
    shared = query_path("{url: pageUrl, datePublished: publishDate, author: claimReviewAuthor}", page)
    for markup in (markup for markup in markups if isinstance(markup, dict)):
        markup.update(shared | markup, reviewRating=(rating := markup.get("rating")))
        markup["rating"] = query_path("textualRating", rating)


def _by_id(objects: Iterable[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    known: dict[str, dict[str, Any]] = {}
    for each in objects:
        if isinstance(id := each.get("@id"), str):
            known[id] = each | known.get(id, {})
    return known


def _objects_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(inner, depth + 1)


def _resolved(name: str, value: Any, by_id: Record) -> Any:
    """Replace an `@id` reference with the object that it names."""
    if isinstance(value, list):
        return [each if isinstance(each, list) else _resolved(name, each, by_id) for each in value]
    if isinstance(value, str) and name in ("reviewRating", "author", "publisher"):
        return by_id.get(value, value)
    return by_id.get(str(value.get("@id")), {}) | value if isinstance(value, dict) else value


def _checks(review: Record) -> Iterator[FactCheck]:
    values = {name: plain_value(query_path(path, review)) for name, path in _PATHS.items()}
    if json.dumps(values["url"]) in json.dumps(query_path(_APPEARANCES, review)):  # That link is the hoax's own.
        values["url"] = ""
    words, value, best = (
        plain_value(query_path(f"{_RATING} | {path}", review))
        for path in ("not_null(alternateName || name || alternateName, name, @)", "ratingValue", "bestRating")
    )
    rating = plain_value(query_path("not_null(textualRating, rating)", review)) or rating_from(words, value, best)
    claims = review.get("claimReviewed") or query_path("to_array(itemReviewed)[?\"@type\" == 'Claim']", review) or ""
    for claim in claims if isinstance(claims, list) else [claims]:
        yield FactCheck(
            "",
            plain_value(query_path("text || name", claim) or claim if isinstance(claim, dict) else claim),
            rating=rating,
            **values,
        )


def rating_from(words: str, value: str, best: str) -> str:
    """Return a rating as text. A bare number gets its scale, whose top is 5 by default in schema.org."""
    words, value = ("", words) if words.isdigit() and not value else (words, value)
    return words or (f"{value} of {best or 5}" if value.replace(".", "").isdigit() else value)


def plain_value(value: Any) -> str:
    """Unwrap a JSON-LD value, which may be a list or a language-tagged object, into a string."""
    value = value[0] if isinstance(value, list) and value else value
    value = value.get("@value") if isinstance(value, dict) else value
    return as_text(value).strip()[:MAX_CHARACTERS] if isinstance(value, str | bool) else ""


def json_in_page(page: str, path: Path) -> Iterator[Any]:
    """Yield the JSON-LD of a saved page, with its HTML entities unescaped."""
    (parser := _Scripts()).feed(page)
    for script in parser.scripts:
        unescaped = re.sub(r"&#?\w+;", lambda entity: json.dumps(unescape(entity[0]))[1:-1], script)
        try:
            yield json.loads(unescaped, parse_int=str, parse_float=str, strict=False)
        except (ValueError, RecursionError) as error:
            log.warning("A script in %s is not read, since it is not JSON (%s).", path, error)


class _Scripts(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.scripts: list[str] = []
        self._is_in_json = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_in_json = tag == "script" and "ld+json" in (dict(attrs).get("type") or "").lower()

    def handle_data(self, data: str) -> None:
        self.scripts += [data] if self._is_in_json and data.strip() else []
