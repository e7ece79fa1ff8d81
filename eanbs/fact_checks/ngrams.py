"""The hashed n-grams ("grams") by which a post and a fact-check are compared: words and character 4-grams.

An index stores their hashes, so a change here needs a migration.
"""

import re
import threading
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import Stemmer
import xxhash
from numpy.typing import NDArray

from eanbs.preprocessing.text.cleaning import UNSPACED, clean
from eanbs.preprocessing.text.words import fold, folded_words

BITS = 22
FIRST_WORD = 2 ** (BITS - 1)
"""Hashes of character n-grams are below this number, and hashes of words are at or above it."""
_RUN = 4

_TAG = re.compile(r"[#@](\w+)")
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)|_")
_ORNAMENTS = re.compile("[\u0640\u064b-\u065f]")
_THOUSANDS = re.compile(r"(?<=\d)[,.](?=\d{3}\b)")
_NUMBER = re.compile(r"\d{1,3}(?:(?:,\d\d)*[,. ]\d{3}\b)+|\d+")
_GAP_WITHOUT_SPACES = re.compile(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")
_PAIR_OF_SIGNS = re.compile("(?=([\u3040-\u30ff\u3400-\u9fff]{2}))")
_MIX = np.uint64(0x9E3779B97F4A7C15)
_own = threading.local()


def readable(text: str) -> str:
    """Clean a text, split its hashtags and mentions into words, and remove Arabic diacritics and tatweel."""
    return _TAG.sub(lambda match: _JOINT.sub(" ", match[1]), _ORNAMENTS.sub("", clean(text)))


@dataclass(frozen=True)
class Ngrams:
    hashes: NDArray[np.uint32]
    places: NDArray[np.int64]
    """The character offset of each n-gram."""

    @classmethod
    def of(cls, text: str) -> "Ngrams":
        """Hash the n-grams of a `readable` text. In Chinese and Japanese, character bigrams serve as words."""
        line = _GAP_WITHOUT_SPACES.sub("", " ".join(folded_words(_THOUSANDS.sub("", text))))
        words = line.split()
        pairs = list(_PAIR_OF_SIGNS.finditer(line)) if not line.isascii() else []
        of_words = [
            FIRST_WORD + xxhash.xxh32_intdigest(word.encode()) % FIRST_WORD
            for word in (*stems(words), *(pair[1] for pair in pairs))
        ]
        starts = [*accumulate((len(word) + 1 for word in words), initial=0)][:-1] + [pair.start() for pair in pairs]
        of_runs = _hash_runs(f" {line} ")
        return cls(
            np.concatenate([np.array(of_words, np.uint32), of_runs]),
            np.concatenate([np.array(starts, np.int64), np.arange(len(of_runs))]),
        )


def numbers_in(text: str) -> set[str]:
    """Return the significant digits of a text's numbers, so that 10k equals 10,000, and 05 equals 5."""
    return {re.sub(r"\D", "", number).strip("0") for number in _NUMBER.findall(fold(text))}


def stems(words: list[str]) -> list[str]:
    """Apply the English Snowball stemmer to some folded words."""
    if not hasattr(_own, "stemmer"):
        _own.stemmer = Stemmer.Stemmer("english")  # It must not be shared between threads.
    return _own.stemmer.stemWords(words)


def _hash_runs(line: str) -> NDArray[np.uint32]:
    characters = np.frombuffer(line.encode("utf-32-le"), np.uint32).astype(np.uint64)
    hashes = np.zeros(max(0, len(characters) - _RUN + 1), np.uint64)
    for offset in range(_RUN):
        hashes = (hashes + characters[offset : offset + len(hashes)]) * _MIX
        hashes ^= hashes >> np.uint64(29)
    return (hashes * _MIX >> np.uint64(65 - BITS)).astype(np.uint32)
