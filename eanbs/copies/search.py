"""Find the direct copies of one picture or text. Unlike a cluster, the result holds no copy of a copy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.copies import pictures, texts
from eanbs.preprocessing.images import with_decoded

_MAX_NEIGHBOURS = 256
"""Screenshots of one layout are all near one another, and would each be compared with every other."""


def rows_by_value(rows: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    """Given each row's values, list the rows that have each value."""
    found = defaultdict(list)
    for number, values in enumerate(rows):
        for value in dict.fromkeys(values):
            found[value].append(number)
    return dict(found)


class PictureSearch:
    def __init__(self, neighbours: pictures.Neighbours, load: Callable[[int], bytes | Image.Image]) -> None:
        self._neighbours = neighbours
        self._views = lru_cache(maxsize=2048)(lambda row: with_decoded(load(row), pictures.both_views))

    def copies(
        self,
        vector: NDArray[np.floating],
        load: Callable[[], bytes | Image.Image],
        wanted: Callable[[int], bool] = lambda row: True,
    ) -> Iterator[int]:
        """Yield the rows of a picture's copies, the most alike first. Each is confirmed only when it is asked for."""
        own = cache(lambda: with_decoded(load(), pictures.both_views))
        tried = {-1}
        count, misses = pictures.NEIGHBOURS, 0
        while len(self._neighbours):
            for row in self._neighbours.nearest(vector[None], count)[0].tolist():
                if row not in tried and wanted(row):
                    if pictures.is_copy(own(), self._views(row)):
                        yield row
                    else:
                        misses += 1
                tried.add(row)
            if 2 * (len(tried) - 1 - misses) < count or count >= _MAX_NEIGHBOURS:
                break
            count *= 2  # A viral picture has more copies than neighbours were asked for.


class TextSearch:
    _BUCKET = 32
    """How many of the texts that share a band are compared at first. Boilerplate can put most texts in one."""

    def __init__(self, wordings: Sequence[str], signatures: NDArray[np.uint16] | None = None) -> None:
        """Index some wordings, which must be distinct and not empty. Their signatures may stand in for them."""
        self._signatures = texts.signatures(wordings) if signatures is None else signatures
        self._rows = {wording: row for row, wording in enumerate(wordings)}
        bands = self._signatures.view(np.uint64).ravel()
        order = np.argsort(bands, kind="stable")
        self._bands, self._owners = bands[order], order // (self._signatures.shape[1] // 4)

    def copies(self, wording: str, enough: int | None = None) -> list[int]:
        """Return the rows of a wording's copies, the most alike first. The search stops once it has `enough`."""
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
