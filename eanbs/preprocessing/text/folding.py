"""Fold the spellings of a word into one, for matching and for the desk's search alike."""

import re
import unicodedata

from eanbs.preprocessing.text.cleaning import UNSPACED

_DROPPED = re.compile("[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed'’‘`ʼ]")
"""These are accents, the vowel marks of Hebrew and Arabic, Arabic's tatweel, and apostrophes."""
_ONE_FORM = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"} | dict(zip("ٱىیئةہکگ", "ايييههكك", strict=True))
)
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_ARABIC_ARTICLE = re.compile(r"\b[وف]?(?:[بك]?ال|لل)(?:ال)?(?=\w{2})")
"""A word that itself starts like the article loses that start too, and so is the same with and without one."""
_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}_])[\w\u0900-\u0963\u0966-\u0dff])+")


def fold(text: str) -> str:
    """Take away case, accents, Arabic's article and the forms of its letters, and write all digits as 0 to 9."""
    letters = unicodedata.normalize("NFKD", text.replace("´", "'").casefold())
    letters = unicodedata.normalize("NFC", _DROPPED.sub("", letters)).translate(_ONE_FORM)
    return _ARABIC_ARTICLE.sub("", _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), letters))


def folded_words(text: str) -> list[str]:
    """In a script without spaces, each character is a word."""
    return _WORD.findall(fold(text))
