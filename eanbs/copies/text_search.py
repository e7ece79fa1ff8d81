"""Find a text's near-duplicates by MinHash LSH. Unlike a cluster, the result is not transitive."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from eanbs.copies import texts


def rows_by_value(rows: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    """Build an inverted index from each value to the rows that have it."""
    found = defaultdict(list)
    for number, values in enumerate(rows):
        for value in dict.fromkeys(values):
            found[value].append(number)
    return dict(found)


class TextSearch:
    _BUCKET = 32
    """Initial cap on the candidates from each LSH bucket. Boilerplate can put most texts in one bucket."""

    def __init__(self, wordings: Sequence[str], signatures: NDArray[np.uint16] | None = None) -> None:
        """Index distinct, non-empty wordings, or their precomputed MinHash `signatures`."""
        self._signatures = texts.signatures(wordings) if signatures is None else signatures
        self._rows = {wording: row for row, wording in enumerate(wordings)}
        bands = self._signatures.view(np.uint64).ravel()
        order = np.argsort(bands, kind="stable")
        self._bands, self._owners = bands[order], order // (self._signatures.shape[1] // 4)

    def copies(self, wording: str, enough: int | None = None) -> list[int]:
        """Return the rows of a wording's near-duplicates, the most similar first, up to `enough`."""
        if not wording:
            return []
        same = [self._rows[wording]] if wording in self._rows else []
        signature = self._signatures[same[0]] if same else texts.signatures([wording])[0]
        starts, ends = (np.searchsorted(self._bands, signature.view(np.uint64), side) for side in ("left", "right"))
        limit = self._BUCKET
        while True:
            buckets = (self._owners[start : min(end, start + limit)] for start, end in zip(starts, ends, strict=True))
            rows = np.unique(np.concatenate([np.array(same, np.int64), *buckets]))
            similarity = (self._signatures[rows] == signature).mean(1)
            found = int((similarity >= texts.MIN_SIMILARITY).sum())
            if 2 * found < limit or (ends - starts).max() <= limit or (enough and found >= enough):
                return rows[np.argsort(-similarity, kind="stable")[:found]][:enough].tolist()
            limit *= 4
