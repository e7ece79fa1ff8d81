"""Decide which posts share a line, and so a checkbox: those whose terms and media all agree."""

import json
import re
from collections.abc import Sequence

from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS, UNSPACED, links_in
from eanbs.preprocessing.text.repair import unescape
from eanbs.preprocessing.text.words import terms_of
from eanbs.storage.hashing import digest

_MEDIA_LINK = re.compile(
    r"\b(?:youtube\.com|youtu\.be|tiktok\.com|vimeo\.com|rumble\.com|fb\.watch|instagram\.com|imgur\.com)/"
    r"|/(?:videos?|watch|reels?|shorts)\b|\.(?:mp4|mov|webm|jpe?g|png|gif|webp)\b",
    re.IGNORECASE,
)
_MAX_CAPTION = 8
"""A text of at most this many words, with no picture, may only point at its link."""


def as_shown(text: str) -> str:
    """Truncate and unescape a text for display. An export may have escaped it twice."""
    return unescape(unescape(text[:MAX_CHARACTERS]))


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
