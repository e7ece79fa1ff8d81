"""Character n-grams, hashed into buckets so that they need no vocabulary.

A bundle before format 4 holds a coefficient for each bucket, so the hash must never change.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eanbs.preprocessing.text.cleaning import Cleaning, replace_mentions

BITS = 18
BUCKETS = 2**BITS + 1
"""Bucket 0 is padding."""
_LONGEST = 4
_MAX_CHARACTERS = 1000
_MIX = np.uint64(0x9E3779B97F4A7C15)


def ngram_ids(cleaned: Sequence[str], cleaning: Cleaning = "light") -> NDArray[np.int64]:  # → (texts, most n-grams)
    """Return the distinct hash buckets of each text's character 1- to 4-grams, right-padded with 0."""
    # Spaces at both ends let an n-gram show that it starts or ends a word.
    texts = [f" {replace_mentions(text[:_MAX_CHARACTERS], '@', cleaning).lower()} " for text in cleaned]
    return _distinct_in_each_row(_hash_runs(_code_points(texts)))


def _code_points(texts: list[str]) -> NDArray[np.uint64]:  # → (texts, the longest's characters), padded with 0
    # NumPy stores a string as UTF-32 of a fixed length.
    return np.array(texts).view(np.uint32).reshape(len(texts), -1).astype(np.uint64)


def _hash_runs(characters: NDArray[np.uint64]) -> NDArray[np.int64]:  # (texts, width) → (texts, 4 × width)
    """Return the bucket of the n-gram of each length at each position, or 0 if it runs past the text's end."""
    width = characters.shape[1]
    padded = np.pad(characters, ((0, 0), (0, _LONGEST)))
    hashes = np.zeros_like(characters)
    buckets_by_length = []
    for offset in range(_LONGEST):
        # Each iteration extends every n-gram by one character.
        last_character = padded[:, offset : offset + width]
        hashes = (hashes + last_character + np.uint64(1)) * _MIX
        hashes = (hashes ^ (hashes >> np.uint64(29))) * _MIX
        buckets = (hashes >> np.uint64(64 - BITS)).astype(np.int64) + 1
        buckets_by_length.append(np.where(last_character > 0, buckets, 0))
    return np.concatenate(buckets_by_length, axis=1)


def _distinct_in_each_row(buckets: NDArray[np.int64]) -> NDArray[np.int64]:
    ascending = np.sort(buckets, axis=1)
    is_repeat = ascending[:, 1:] == ascending[:, :-1]
    ascending[:, 1:][is_repeat] = 0
    descending = np.sort(ascending, axis=1)[:, ::-1]
    most_distinct = np.count_nonzero(descending, axis=1).max()
    return np.ascontiguousarray(descending[:, :most_distinct])
