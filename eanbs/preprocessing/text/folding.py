"""Normalise spelling variants, for both text matching and the desk's search."""

import re
import unicodedata

from eanbs.preprocessing.text.cleaning import UNSPACED

_DROPPED = re.compile("[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed'’‘`ʼ]")
"""Accents, Hebrew and Arabic vowel marks, the Arabic tatweel, and apostrophes."""
_ONE_FORM = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"} | dict(zip("ٱىیئةہکگ", "ايييههكك", strict=True))
)
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_ARABIC_ARTICLE = re.compile(r"\b[وف]?(?:[بك]?ال|لل)(?:ال)?(?=\w{2})")
"""Also strips a stem's own article-like prefix, so that the word folds the same with and without the article."""
_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}_])[\w\u0900-\u0963\u0966-\u0dff])+")


def fold(text: str) -> str:
    """Case-fold, strip accents and the Arabic article, unify letter variants, and convert digits to ASCII."""
    letters = unicodedata.normalize("NFKD", text.replace("´", "'").casefold())
    letters = unicodedata.normalize("NFC", _DROPPED.sub("", letters)).translate(_ONE_FORM)
    return _ARABIC_ARTICLE.sub("", _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), letters))


def folded_words(text: str) -> list[str]:
    """Split a folded text into words. In a script without spaces, each character is a word."""
    return _WORD.findall(fold(text))
