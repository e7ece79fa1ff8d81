"""Split a text into words.

`folded_words` serves retrieval, where spelling must not matter. `terms_of` serves comparison, where a number or a
question mark must. Indexes and desks store hashes of both, so a change to either needs a migration.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from eanbs.preprocessing.text.cleaning import LINK, MAX_CHARACTERS, UNSPACED, blank_repost_parts, clean

_DROPPED = re.compile("[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed'’‘`ʼ]")
"""Accents, Hebrew and Arabic vowel marks, the Arabic tatweel, and apostrophes."""
_ONE_FORM = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"} | dict(zip("ٱىیئةہکگ", "ايييههكك", strict=True))
)
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_ARABIC_ARTICLE = re.compile(r"\b[وف]?(?:[بك]?ال|لل)(?:ال)?(?=\w{2})")
"""Also strips a stem's own article-like prefix, so that the word folds the same with and without the article."""
_FOLDED_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}_])[\w\u0900-\u0963\u0966-\u0dff])+")
_ON_A_LETTER = "\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
_NUMBER = r"(?:(?<!\S)[-−+.])?\d+(?:[.,:/٫٬]\d+)*"
_LETTERS = rf"(?:[^\W\d_{UNSPACED}]|[{_ON_A_LETTER}])+"
_TERM = re.compile(rf"{_NUMBER}|[?？؟¿]+|[:;]-?[()]|{_LETTERS}|\S")
_TELLING_PUNCTUATION = "?؟¿%٪‰&"
_WRITTEN_WORD = re.compile(rf"{LINK.pattern}|[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+", re.IGNORECASE)
Span = tuple[int, int]
_PROSE_WORD = re.compile(rf"[{UNSPACED}]{{2}}|(?<![^\s>])[^\W\d_]")


def fold(text: str) -> str:
    """Case-fold, strip accents and the Arabic article, unify letter variants, and convert digits to ASCII."""
    letters = unicodedata.normalize("NFKD", text.replace("´", "'").casefold())
    letters = unicodedata.normalize("NFC", _DROPPED.sub("", letters)).translate(_ONE_FORM)
    return _ARABIC_ARTICLE.sub("", _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), letters))


def folded_words(text: str) -> list[str]:
    """Split a folded text into words. In a script without spaces, each character is a word."""
    return _FOLDED_WORD.findall(fold(text))


@dataclass(frozen=True, slots=True)
class Term:
    """A word, a number, a question mark or an emoji, with its span in the text."""

    plain: str
    start: int
    end: int


def terms_of(shown: str) -> list[Term]:
    """Split a text into case-folded terms, without links, mentions, repost markers and most punctuation."""
    matches = _TERM.finditer(blank_repost_parts(shown))
    terms = (Term(_plain(match[0]), *match.span()) for match in matches)
    return [term for term in terms if term.plain]


def _plain(written: str) -> str:
    plain = unicodedata.normalize("NFKC", written).casefold()
    if any(mark in plain for mark in "?؟¿"):
        return "?"
    kind = unicodedata.category(written[0])
    is_silent = len(written) == 1 and (kind[0] in "PCZ" or kind == "Mn") and kind != "Cn"  # Cn may be a new emoji.
    return "" if is_silent and plain not in _TELLING_PUNCTUATION else plain


def written_words(text: str) -> Iterator[Span]:
    """Yield the spans of the words that a model reads. In a script without spaces, two characters stand for a word."""
    return (match.span() for match in _WRITTEN_WORD.finditer(text[:MAX_CHARACTERS]) if clean(match[0]))


def is_prose(text: str) -> bool:
    """Tell whether a text starts with at least four words of letters, as a sentence does and an id does not."""
    return len(_PROSE_WORD.findall(LINK.sub("", text[:300]))) >= 4
