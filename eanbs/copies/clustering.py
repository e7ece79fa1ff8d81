"""Cluster a store's stills into connected components of near-duplicates.

The clusters decide the data split, so no step here may change, not even that whole files are compared rather than
their thumbnails.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import compress

import cv2
import faiss
import numpy as np
from numpy.typing import NDArray
from tqdm import trange

from eanbs.copies import pictures
from eanbs.copies.store import StillStore
from eanbs.copies.texts import differ_in_content
from eanbs.copies.union_find import UnionFind
from eanbs.cores import CORES
from eanbs.media.stills import Still
from eanbs.preprocessing.images.decoding import DECODING, with_decoded
from eanbs.storage.cache import DiskCache
from eanbs.storage.hashing import digest
from eanbs.storage.source_code import code_hash

_BLOCK = 16
"""Pictures whose candidates are verified together. With small blocks, earlier joins skip later comparisons."""

Link = tuple[int, int]


def cluster_stills(stills: StillStore, read_file: Callable[[str], bytes]) -> dict[str, str]:
    """Map each still's key to the first key of its cluster. The stills must be distinct, and in the keys' order."""
    named, embeddings = stills.keys_and_words(), stills.embeddings()
    keys = [key for key, _ in named]
    words = [each for _, each in named]
    clusters = UnionFind(len(keys))
    confirm = _Confirmation(stills, keys, read_file)
    compared: set[Link] = set()

    def may_join(one: int, other: int) -> bool:
        return not clusters.are_joined(one, other) and not differ_in_content(words[one], words[other])

    rows = np.arange(len(keys))
    # A viral picture's neighbours may all be one edit of it, so the search repeats with one image of each cluster.
    with ThreadPoolExecutor(CORES, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
        while len(rows) > 1:
            for proposed in _proposed_copies(embeddings, rows):
                links = [link for link in proposed - compared if may_join(*link)]
                compared.update(links)
                for link in compress(links, pool.map(confirm, links)):
                    clusters.join(*link)
            remaining = np.unique(clusters.lowest_members())
            if len(remaining) == len(rows):
                break
            rows = remaining
    return clusters.named_by_lowest(keys)


class _Confirmation:
    """Verifies that two stills are near-duplicates. Results are cached, so a rerun pays only for new pairs."""

    def __init__(self, stills: StillStore, keys: list[str], read_file: Callable[[str], bytes]) -> None:
        def views(number: int) -> tuple[pictures.Keypoints, pictures.Keypoints]:
            still = stills.numbered(number)
            return with_decoded(still.jpeg if still.is_frame else read_file(still.key), pictures.keypoints_with_mirror)

        self._keys, self._views, self._cache = keys, lru_cache(maxsize=4096)(views), DiskCache()
        self._identity = f"copies {cv2.__version__} {code_hash(pictures.__name__, Still.__module__, *DECODING)}"

    def __call__(self, link: Link) -> bool:
        one, other = link
        key = digest(f"{self._identity} {self._keys[one]} {self._keys[other]}".encode())
        if not (answer := self._cache.get(key)):
            answer = {"is_copy": np.array([pictures.is_copy(self._views(one), self._views(other))])}
            self._cache.set(key, answer)
        return bool(answer["is_copy"][0])


def _proposed_copies(embeddings: NDArray[np.floating], rows: NDArray[np.int64]) -> Iterator[set[Link]]:
    """Yield the nearest-neighbour candidate pairs among `rows`, a block at a time. A pair has its lower row first."""
    nearest = pictures.Neighbours(embeddings[rows]).nearest(embeddings[rows], pictures.NEIGHBOURS + 1)
    for start in trange(0, len(rows), _BLOCK, desc="Confirming copies", mininterval=2):
        proposed = set()
        for row, found in zip(rows[start : start + _BLOCK].tolist(), nearest[start : start + _BLOCK], strict=True):
            proposed |= {(min(row, other), max(row, other)) for other in rows[found[found >= 0]].tolist()}
        yield proposed
