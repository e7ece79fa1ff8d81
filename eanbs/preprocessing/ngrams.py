"""Character n-grams, hashed, so that they need no vocabulary."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from eanbs.preprocessing.text import MENTION

BITS = 18
BUCKETS = 2**BITS + 1
"""Bucket 0 is padding."""
_LONGEST = 4
_MAX_CHARACTERS = 1000
_MIX = np.uint64(0x9E3779B97F4A7C15)


def ngram_ids(texts: Sequence[str]) -> NDArray[np.int64]:
    """(texts, most n-grams): the distinct buckets of each cleaned text's runs of one to four characters."""
    padded = [f" {MENTION.sub('@', text[:_MAX_CHARACTERS]).lower()} " for text in texts]
    points = np.array(padded).view(np.uint32).reshape(len(texts), -1).astype(np.uint64)
    width = points.shape[1]
    points = np.pad(points, ((0, 0), (0, _LONGEST)))
    hashed, runs = np.zeros((len(texts), width), np.uint64), []
    for offset in range(_LONGEST):
        last = points[:, offset : offset + width]
        hashed = (hashed + last + np.uint64(1)) * _MIX
        hashed = (hashed ^ (hashed >> np.uint64(29))) * _MIX
        runs.append(np.where(last > 0, (hashed >> np.uint64(64 - BITS)).astype(np.int64) + 1, 0))
    ids = np.sort(np.concatenate(runs, 1))
    ids[:, 1:][ids[:, 1:] == ids[:, :-1]] = 0
    return np.ascontiguousarray(np.sort(ids)[:, : -np.count_nonzero(ids, 1).max() - 1 : -1])
