"""MinHash signatures over shingles of six UTF-8 bytes, and locality-sensitive hashing (LSH) to find similar ones.

Six bytes are six Latin letters or two Chinese characters, so one setting serves both without splitting words.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

MIN_SIMILARITY = 0.5
"""The Jaccard similarity of shingles from which two texts are near-duplicates."""
_HASHES = 128
_CHUNK = 1024
SHINGLE = 6


def rows_by_value(rows: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    """Build an inverted index from each value to the rows that have it."""
    found = defaultdict(list)
    for number, values in enumerate(rows):
        for value in dict.fromkeys(values):
            found[value].append(number)
    return dict(found)


class TextSearch:
    """Finds a text's near-duplicates. Unlike a cluster, the result is not transitive."""

    _BUCKET = 32
    """Initial cap on the candidates from each LSH bucket. Boilerplate can put most texts in one bucket."""

    def __init__(self, wordings: Sequence[str], signed: NDArray[np.uint16] | None = None) -> None:
        """Index distinct, non-empty wordings, or their precomputed MinHash signatures."""
        self._signatures = signatures(wordings) if signed is None else signed
        self._rows = {wording: row for row, wording in enumerate(wordings)}
        bands = self._signatures.view(np.uint64).ravel()
        order = np.argsort(bands, kind="stable")
        self._bands, self._owners = bands[order], order // (self._signatures.shape[1] // 4)

    def copies(self, wording: str, enough: int | None = None) -> list[int]:
        """Return the rows of a wording's near-duplicates, the most similar first, up to `enough`."""
        if not wording:
            return []
        same = [self._rows[wording]] if wording in self._rows else []
        signature = self._signatures[same[0]] if same else signatures([wording])[0]
        starts, ends = (np.searchsorted(self._bands, signature.view(np.uint64), side) for side in ("left", "right"))
        limit = self._BUCKET
        while True:
            buckets = (self._owners[start : min(end, start + limit)] for start, end in zip(starts, ends, strict=True))
            rows = np.unique(np.concatenate([np.array(same, np.int64), *buckets]))
            similarity = (self._signatures[rows] == signature).mean(1)
            found = int((similarity >= MIN_SIMILARITY).sum())
            if 2 * found < limit or (ends - starts).max() <= limit or (enough and found >= enough):
                return rows[np.argsort(-similarity, kind="stable")[:found]][:enough].tolist()
            limit *= 4


def signatures(wordings: Sequence[str]) -> NDArray[np.uint16]:
    """Return a 128-hash MinHash signature for each text. The share of equal hashes estimates Jaccard similarity.

    These hashes decide the groups, and so every stored workspace's split. A library's MinHash would change it.
    """
    multipliers = np.random.RandomState(0).randint(0, 2**32, _HASHES, dtype=np.uint32) | 1
    result = np.empty((len(wordings), _HASHES), np.uint16)
    for first in range(0, len(wordings), _CHUNK):
        encoded = [text.encode() for text in wordings[first : first + _CHUNK]]
        lengths = np.array([len(each) for each in encoded])
        data = np.frombuffer(b"".join(encoded) + bytes(SHINGLE), np.uint8).astype(np.uint64)
        runs = np.zeros(lengths.sum(), np.uint64)
        for offset in range(SHINGLE):
            runs = (runs ^ data[offset : offset + len(runs)]) * np.uint64(0x9E3779B97F4A7C15)
        within_text = np.repeat(lengths.cumsum(), lengths) - np.arange(len(runs)) >= SHINGLE
        hashed = (runs[within_text] >> np.uint64(32)).astype(np.uint32)
        counts = lengths - SHINGLE + 1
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


def bands_of(signatures: bytes) -> str:
    """List the LSH bands of some MinHash signatures as JSON. Near-duplicate candidates share at least one."""
    return json.dumps(np.frombuffer(signatures, "<i8").tolist())
