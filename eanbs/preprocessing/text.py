"""Text cleaning."""

import html
import re
import unicodedata
from typing import Literal

Cleaning = Literal["light", "paper"]

MAX_CHARACTERS = 10_000
"""Far more than the longest token window covers. The rest of a text is not read."""

LINK = re.compile(r"https?://[!-~]*|\bpic\.twitter\.com/\w+", re.IGNORECASE)
MENTION = re.compile(r"@[\w-]+")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b\ufeff\ufffd\ud800-\udfff]")


def clean(text: str, cleaning: Cleaning = "light") -> str:
    """Return the text that a model reads. It is empty if there is nothing to read."""
    # A shortened link is a random string, and the number of links mostly says whether there is an image.
    text = LINK.sub(" ", _UNPRINTABLE.sub(" ", unicodedata.normalize("NFC", _unescape(text[:MAX_CHARACTERS]))))
    if cleaning == "light":
        return " ".join(text.split())
    letters = "".join(char if unicodedata.category(char)[0] in "LM" else " " for char in text)
    return " ".join(word for word in letters.split() if len(word) > 2 or not _is_latin(word))


def _unescape(text: str) -> str:
    # Only whole entities: html.unescape alone would also rewrite the "&not" in "this&nothing".
    return re.sub(r"&#?\w{1,10};", lambda match: html.unescape(match[0]), text)


def _is_latin(word: str) -> bool:
    return unicodedata.name(word[0], "").startswith("LATIN")
