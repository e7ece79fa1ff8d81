"""Near-duplicate text detection, by MinHash over shingles of six UTF-8 bytes.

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
"""The Jaccard similarity of shingles from which two texts are near-duplicates."""

_MIN_SHARED_RUNS = 0.7
_RUN = 6
_OWN_PASSAGE = 14
"""Consecutive unshared shingles that make a passage: about two words. One OCR error changes six shingles."""
_HASHES = 128
_CHUNK = 1024


def bare_words(text: str, cleaning: Cleaning = "light") -> str:
    """Normalise a text by removing what reposting changes: links, mentions, case, punctuation and repost markers."""
    text = replace_mentions(unicodedata.normalize("NFKC", clean(text, cleaning)).casefold(), " ", cleaning)
    return re.sub(r"\b(?:rt|mt|via)\b|转发微博|[\W_]+", "", text)


def wording(text: str, cleaning: Cleaning = "light") -> str:
    """Return a text's `bare_words`, or an empty string if they are too short to be evidence of copying."""
    words = bare_words(text, cleaning)
    return words if len(words.encode()) >= MIN_BYTES else ""


def short_text(text: str, cleaning: Cleaning = "light") -> str | None:
    """Return the exact-match key of a text that is too short to have a `wording`, or else None."""
    words = bare_words(text, cleaning)
    return (words or clean(text, cleaning)) if len(words.encode()) < MIN_BYTES else None


def wordings(text: str, picture_words: str) -> list[str]:
    """Return the wordings of a post's caption and OCR text. They are separate, since a repost changes the caption."""
    return [each for each in dict.fromkeys((wording(text), picture_words and wording(picture_words))) if each]


def say_different_things(one: str, other: str) -> bool:
    """Tell whether two pictures' OCR texts differ, by shingle containment, since one may be truncated."""
    if not one or not other:
        return False
    shorter, longer = sorted((_runs(words) for words in (one, other)), key=len)
    return len(shorter & longer) < _MIN_SHARED_RUNS * len(shorter)


def have_own_passages(one: str, other: str) -> bool:
    """Tell whether each of two OCR texts has a passage that the other lacks, as two chats in one app do."""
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
    """Return a 128-hash MinHash signature for each text. The share of equal hashes estimates Jaccard similarity.

    These hashes decide the groups, and so every stored workspace's split. A library's MinHash would change it.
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

    Candidates share an LSH band of four hashes. Each is compared only with the one before it and the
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
