"""The words by which a post and a fact-check are compared."""

import re
import threading
import unicodedata

import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS

from eanbs.preprocessing.text import UNSPACED, clean

_TAG = re.compile(r"[#@](\w+)")
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)|_")
_WORD = re.compile(rf"([{UNSPACED}]+)|((?:(?![{UNSPACED}])[\w\u0900-\u0dff])+)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)
_own = threading.local()


def readable(text: str) -> str:
    """Clean a text, and spell its hashtags and mentions out as words."""
    return _TAG.sub(lambda match: _JOINT.sub(" ", match[1]), clean(text))


def stems(text: str) -> list[str]:
    """List a readable text's words, with English ones stemmed. Without spaces, two characters stand for a word."""
    if not hasattr(_own, "stemmer"):
        _own.stemmer = Stemmer.Stemmer("english")  # It must not be shared between threads.
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold())))
    words = []
    for unspaced, word in _WORD.findall(re.sub(r"(?<=\d),(?=\d{3})", "", text)):
        if unspaced:
            words += [unspaced[start : start + 2] for start in range(max(1, len(unspaced) - 1))]
        elif word not in _STOP_WORDS:
            words.append(word)
    return _own.stemmer.stemWords(words)
