"""Prepare a text for display: its writing direction, and highlights for differences and search hits."""

import re
import unicodedata
from collections import Counter
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from eanbs.desk.line_keys import as_shown
from eanbs.desk.storage.search import searchable, spellings_of
from eanbs.preprocessing.text.cleaning import blank_repost_parts
from eanbs.preprocessing.text.words import Term, terms_of

_WEB_LINK = re.compile(r"https?://[^\s]+", re.IGNORECASE)
_LONG = 300
"""Above this many terms, the diff ignores the commonest ones (difflib's `autojunk`), for speed."""

Json = dict[str, Any]


def show(text: str, beside: str | None = None, query: str = "") -> Json:
    """Cut a text into `parts`, each with its kind. `lacks` has the words that only the text `beside` it has."""
    shown = as_shown(text)
    blanked = blank_repost_parts(shown)
    terms = terms_of(shown)
    kinds = ["" if own == char else "packaging" for own, char in zip(blanked, shown, strict=True)]
    for gap in re.finditer(r"(?<=\S) (?=\S)", shown):  # "RT @name" must stay in one piece.
        if kinds[gap.start() - 1] and kinds[gap.end()]:
            kinds[gap.start()] = "packaging"
    passages, lacks = _differences(terms, as_shown(beside)) if beside is not None else ([], [])
    for kind, spans in (("differs", passages), ("hit", _hits(terms, query))):
        for start, end in spans:
            kinds[start:end] = [kind] * (end - start)
    runs = groupby(zip(shown, kinds, strict=True), lambda pair: pair[1])
    parts = [["".join(char for char, _ in run), kind] for kind, run in runs]
    return {"parts": parts, "dir": _direction(blanked), "lacks": " … ".join(lacks)[:200]}


def web_link(url: str) -> str | None:
    return url.strip() if _WEB_LINK.fullmatch(url.strip()) else None


def _differences(terms: list[Term], other_text: str) -> tuple[list[tuple[int, int]], list[str]]:
    others = terms_of(other_text)
    own_words, other_words = ([term.plain for term in each] for each in (terms, others))
    is_long = max(len(terms), len(others)) > _LONG
    passages, lacks = [], []
    for change, start, end, other_start, other_end in SequenceMatcher(
        None, own_words, other_words, is_long
    ).get_opcodes():
        if change == "delete" or change == "replace":
            passages.append((terms[start].start, terms[end - 1].end))
        elif change == "insert":
            lacks.append(other_text[others[other_start].start : others[other_end - 1].end])
    return passages, lacks


def _hits(terms: list[Term], query: str) -> list[tuple[int, int]]:
    wanted = tuple(word for part in spellings_of(query) for phrase in part for word in phrase.split())
    return [(term.start, term.end) for term in terms if wanted and searchable(term.plain).startswith(wanted)]


def _direction(words: str) -> str:
    """Return the writing direction of the majority of words. The first word alone may be a name."""
    kinds = Counter(unicodedata.bidirectional(word[0]) for word in re.findall(r"[^\W\d_]+", words))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"
