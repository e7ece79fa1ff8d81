"""Normalise a text for a model, so that neither markup nor obfuscation changes the model's input."""

import re
import unicodedata
from typing import Literal

from eanbs.preprocessing.text.repair import repair, unescape

Cleaning = Literal["light", "paper", "light-2", "paper-2", "light-1", "paper-1"]
"""The cleaning mode. Numbered ones belong to earlier bundle formats, and keep those bundles' scores unchanged."""

MAX_CHARACTERS = 10_000
"""Texts are truncated to this length, which is far more than the longest token window covers."""

LINK = re.compile(r"https?://[!-~]*|\bpic\.twitter\.com/\w+", re.IGNORECASE)
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese put no spaces between their words."""
_HANDLE = rf"(?:[^\W{UNSPACED}]|-)"
# Without spaces, a handle has no visible end. So it must be short, or be part of a repost chain.
_MENTION = re.compile(rf"(?:(?<=//)|(?<=回复))@[\w-]{{1,30}}(?=:)|@(?:[\w-]{{1,4}}(?=[\s:])|{_HANDLE}+)")
_REPOST = re.compile(r"^\s*RT\b|\b(?i:rt|mt|via)(?=:?\s*[\"“]?@)|转发微博|回复(?=@)")
_EARLIER_MENTION = re.compile(r"@[\w-]+")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\ufeff\ufffd\ud800-\udfff]")
FULL_LINK = re.compile(r"https?:/[!-~]*|pic\.(?:twitter|x)\.com/[!-~]*", re.IGNORECASE)
# A name such as "Amazon.com" may be what a post is about, so a link needs "www." or a path.
_EARLIER_LINK_WITHOUT_SCHEME = re.compile(
    r"(?<![A-Za-z0-9.@-])(?:[Ww]{3}\.[A-Za-z0-9]|[A-Za-z0-9.-]*[A-Za-z0-9]\.[a-z]{2,}/)[!-~]*"
)
_USUAL_ENDINGS = "com|org|net|edu|gov|int|info|biz|news|app|site|online|xyz|example|co|io|tv|ly|gl|tt|uk|ru|cn|br|fr|de"
# "E.coli/salmonella" is not a link. So a host needs a common TLD, or a path that no sentence would have.
LINK_WITHOUT_SCHEME = re.compile(
    r"(?<![A-Za-z0-9.@-])(?:[Ww]{3}\.[A-Za-z0-9]|(?:t\.me|youtu\.be)/|[A-Za-z0-9.-]*[A-Za-z0-9]\."
    rf"(?:(?:{_USUAL_ENDINGS})/|[a-z]{{2,}}/(?=@|[!-~]{{0,200}}?(?:[a-z][A-Z]|[a-z]\d|\d[A-Za-z]|/|=))))[!-~]*"
)


def clean(text: str, cleaning: Cleaning = "light") -> str:
    """Return the text that a model reads. It is empty if there is nothing to read."""
    text = text[:MAX_CHARACTERS]
    # A shortened link is a random string, and the number of links mostly says whether there is an image.
    if cleaning in ("light-1", "paper-1"):
        text = LINK.sub(" ", _UNPRINTABLE.sub(" ", unicodedata.normalize("NFC", unescape(text))))
    else:
        text = _UNPRINTABLE.sub(" ", repair(text)[:MAX_CHARACTERS])
        bare_link = _EARLIER_LINK_WITHOUT_SCHEME if cleaning.endswith("-2") else LINK_WITHOUT_SCHEME
        text = bare_link.sub(" ", FULL_LINK.sub(" ", text))
    if cleaning.startswith("light"):
        return " ".join(text.split())
    letters = "".join(char if unicodedata.category(char)[0] in "LM" else " " for char in text)
    return " ".join(word for word in letters.split() if len(word) > 2 or not _is_latin(word))


def replace_mentions(text: str, replacement: str, cleaning: Cleaning = "light") -> str:
    return (_MENTION if cleaning in ("light", "paper") else _EARLIER_MENTION).sub(replacement, text)


def links_in(text: str) -> list[str]:
    return FULL_LINK.findall(text) + LINK_WITHOUT_SCHEME.findall(FULL_LINK.sub(" ", text))


def blank_repost_parts(text: str) -> str:
    """Replace links, mentions and repost markers with spaces, preserving character offsets."""
    for pattern in (FULL_LINK, LINK_WITHOUT_SCHEME, _REPOST, _MENTION):
        text = pattern.sub(lambda match: " " * len(match[0]), text)
    return text


def _is_latin(word: str) -> bool:
    return unicodedata.name(word[0], "").startswith("LATIN")
