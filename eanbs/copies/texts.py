"""Near-copies of text, by MinHash over runs of UTF-8 bytes.

Six bytes are six Latin letters or two Chinese characters, so one setting serves both without splitting words.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from eanbs.preprocessing.text.cleaning import Cleaning, clean, replace_mentions

MIN_BYTES = 24
"""About five words, or eight Chinese characters. People write shorter texts alike by chance."""
MIN_SIMILARITY = 0.5
"""Two texts are copies from this Jaccard similarity of their runs."""

_MIN_SHARED_RUNS = 0.7
_RUN = 6
_OWN_PASSAGE = 14
"""This many runs in a row are about two words. A misread letter spoils six."""
_HASHES = 128
_CHUNK = 1024


def bare_words(text: str, cleaning: Cleaning = "light") -> str:
    """Strip a text of what reposting changes: links, mentions, case, punctuation and the marks of a repost."""
    text = replace_mentions(unicodedata.normalize("NFKC", clean(text, cleaning)).casefold(), " ", cleaning)
    return re.sub(r"\b(?:rt|mt|via)\b|转发微博|[\W_]+", "", text)


def wording(text: str, cleaning: Cleaning = "light") -> str:
    """Return a text's bare words, or nothing if they are too few to be evidence of copying."""
    words = bare_words(text, cleaning)
    return words if len(words.encode()) >= MIN_BYTES else ""


def short_text(text: str, cleaning: Cleaning = "light") -> str | None:
    """Return what makes a text the same as another, if it is too short to have a wording."""
    words = bare_words(text, cleaning)
    return (words or clean(text, cleaning)) if len(words.encode()) < MIN_BYTES else None


def wordings(text: str, picture_words: str) -> list[str]:
    """Return what a post may share with a copy. Its picture's words count alone, since a repost changes the caption."""
    return [each for each in dict.fromkeys((wording(text), picture_words and wording(picture_words))) if each]


def say_different_things(one: str, other: str) -> bool:
    """Tell whether the words in two pictures set them apart, however alike their layout. One may be cut short."""
    if not one or not other:
        return False
    shorter, longer = sorted((_runs(words) for words in (one, other)), key=len)
    return len(shorter & longer) < _MIN_SHARED_RUNS * len(shorter)


def have_own_passages(one: str, other: str) -> bool:
    """Tell whether two pictures each have some words that the other lacks, as two chats in one app do."""
    letters = [re.sub(r"\d", "", bare_words(words)).encode() for words in (one, other)]  # A clock or a count may move.
    return _has_own_passage(*letters) and _has_own_passage(*reversed(letters))


def _has_own_passage(one: bytes, other: bytes) -> bool:
    is_own = bytes(one[start : start + _RUN] not in other for start in range(len(one) - _RUN + 1))
    return b"\1" * _OWN_PASSAGE in is_own


@lru_cache(maxsize=1024)
def _runs(words: str) -> set[bytes]:
    text = bare_words(words).encode()
    return {text[start : start + _RUN] for start in range(len(text) - _RUN + 1)}


def signatures(wordings: Sequence[str]) -> NDArray[np.uint16]:
    """Give each text 128 hashes. Two texts agree in about the same share of hashes as of runs.

    Groups, and so the split of every stored workspace, follow from these hashes. A library's would move posts.
    """
    multipliers = np.random.RandomState(0).randint(0, 2**32, _HASHES, dtype=np.uint32) | 1
    result = np.empty((len(wordings), _HASHES), np.uint16)
    for first in range(0, len(wordings), _CHUNK):
        encoded = [text.encode() for text in wordings[first : first + _CHUNK]]
        lengths = np.array([len(each) for each in encoded])
        data = np.frombuffer(b"".join(encoded) + bytes(_RUN), np.uint8).astype(np.uint64)
        runs = np.zeros(lengths.sum(), np.uint64)
        for offset in range(_RUN):
            runs = (runs ^ data[offset : offset + len(runs)]) * np.uint64(0x9E3779B97F4A7C15)
        within_text = np.repeat(lengths.cumsum(), lengths) - np.arange(len(runs)) >= _RUN
        hashed = (runs[within_text] >> np.uint64(32)).astype(np.uint32)
        counts = lengths - _RUN + 1
        starts = counts.cumsum() - counts
        for column, multiplier in enumerate(multipliers):
            # A minimum's high bits are mostly zero, so the low ones are kept.
            result[first : first + _CHUNK, column] = np.minimum.reduceat(hashed * multiplier, starts)
    return result


def similar_pairs(signed: NDArray[np.uint16]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Find the pairs of similar signatures, and return their rows (pairs, 2) and similarity, the most alike first.

    Texts that agree in a band of four hashes are candidates. Each is compared only with the one before it and the
    first in its bucket, which connects the bucket in linear time.
    """
    count = len(signed)
    found = np.empty(0, np.int64)
    for band in signed.view(np.uint64).T:
        order = np.argsort(band, kind="stable")
        values = band[order]
        follows = np.flatnonzero(values[1:] == values[:-1]) + 1
        earlier = np.concatenate([follows - 1, np.searchsorted(values, values[follows])])
        codes = np.unique(order[earlier] * count + np.tile(order[follows], 2))
        found = np.union1d(found, codes[_agreement(signed, codes) >= MIN_SIMILARITY])
    similarity = _agreement(signed, found)
    order = np.argsort(-similarity, kind="stable")
    return np.stack(np.divmod(found[order], max(count, 1)), axis=1), similarity[order]


def _agreement(signed: NDArray[np.uint16], codes: NDArray[np.int64]) -> NDArray[np.float64]:
    parts = np.array_split(codes, len(codes) // 2**16 + 1)
    count = max(len(signed), 1)
    return np.concatenate([(signed[part // count] == signed[part % count]).mean(1) for part in parts])
