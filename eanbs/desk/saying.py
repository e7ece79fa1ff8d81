"""Tokenise posts into terms. Two posts share a checkbox only if all their terms and their media agree."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS, UNSPACED, blank_packaging, links_in, unescape
from eanbs.storage.hashing import digest

_ON_A_LETTER = "\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_NUMBER = r"(?:(?<!\S)[-−+.])?\d+(?:[.,:/٫٬]\d+)*"
_WORD = rf"(?:[^\W\d_{UNSPACED}]|[{_ON_A_LETTER}])+"
_TERM = re.compile(rf"{_NUMBER}|[?？؟¿]+|[:;]-?[()]|{_WORD}|\S")
_TELLING_PUNCTUATION = "?؟¿%٪‰&"
_MEDIA_LINK = re.compile(
    r"\b(?:youtube\.com|youtu\.be|tiktok\.com|vimeo\.com|rumble\.com|fb\.watch|instagram\.com|imgur\.com)/"
    r"|/(?:videos?|watch|reels?|shorts)\b|\.(?:mp4|mov|webm|jpe?g|png|gif|webp)\b",
    re.IGNORECASE,
)
_MAX_CAPTION = 8
"""A text of at most this many words, with no picture, may only point at its link."""


@dataclass(frozen=True, slots=True)
class Term:
    """A word, a number, a question mark or an emoji, with its span in the text."""

    plain: str
    start: int
    end: int


def as_shown(text: str) -> str:
    """Truncate and unescape a text for display. An export may have escaped it twice."""
    return unescape(unescape(text[:MAX_CHARACTERS]))


def terms_of(shown: str) -> list[Term]:
    """Split a text into case-folded terms, without links, mentions, repost markers and most punctuation."""
    matches = _TERM.finditer(blank_packaging(shown))
    terms = (Term(_plain(match[0]), *match.span()) for match in matches)
    return [term for term in terms if term.plain]


def _plain(written: str) -> str:
    plain = unicodedata.normalize("NFKC", written).casefold()
    if any(mark in plain for mark in "?؟¿"):
        return "?"
    kind = unicodedata.category(written[0])
    is_silent = len(written) == 1 and (kind[0] in "PCZ" or kind == "Mn") and kind != "Cn"  # Cn may be a new emoji.
    return "" if is_silent and plain not in _TELLING_PUNCTUATION else plain


def linked_media(text: str, has_media: bool) -> list[str]:
    """List the links that are a post's content, as opposed to those that a repost adds or changes."""
    links = links_in(text := text[:MAX_CHARACTERS])
    is_a_pointer = links and not has_media and _length_in_words(text) <= _MAX_CAPTION
    return [link for link in links if is_a_pointer or _MEDIA_LINK.search(link)]


def linked_sites(text: str) -> frozenset[str]:
    """Return the hosts that a text links to, except platforms' link wrappers, which vary between reposts."""
    hosts = (
        link.lower().split("//")[-1].split("/")[0].removeprefix("www.") for link in links_in(text[:MAX_CHARACTERS])
    )
    return frozenset(hosts) - {"", "http:", "https:", "t.co", "t.cn", "pic.twitter.com", "pic.x.com"}


def _length_in_words(text: str) -> float:
    """Estimate a text's word count. In a script without spaces, about two characters make a word."""
    return len(terms_of(text)) - len(re.findall(f"[{UNSPACED}]", text)) / 2


def line_of(text: str, media: Sequence[str]) -> str:
    terms = [term.plain for term in terms_of(as_shown(text))]
    said = [terms, text[MAX_CHARACTERS:], sorted(media), linked_media(text, bool(media))]
    return digest(json.dumps(said).encode())[:16]
