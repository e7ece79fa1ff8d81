"""Confirm that pairs of images are copies, and keep the answers in the cache, so that new posts cost only their own."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache

import cv2
import faiss
import numpy as np

from eanbs.copies import pictures
from eanbs.encoders.cache import FeatureCache
from eanbs.preprocessing.images import CORES, with_decoded
from eanbs.source_code import code_hash

Pair = tuple[str, str]


@contextmanager
def confirming_copies(load: Callable[[str], bytes]) -> Iterator[Callable[[Sequence[Pair]], list[bool]]]:
    """Yield a function that tells, for pairs of images' keys, which are copies."""
    views = lru_cache(maxsize=4096)(lambda key: with_decoded(load(key), pictures.both_views))
    identity = f"copies {cv2.__version__} {code_hash([pictures.__name__, with_decoded.__module__])}"
    with (
        FeatureCache(identity) as cache,
        ThreadPoolExecutor(CORES, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool,
    ):

        def confirm(pairs: Sequence[Pair]) -> list[bool]:
            names = [" ".join(pair) for pair in pairs]
            if missing := cache.missing(names):
                answers = pool.map(lambda name: pictures.is_copy(*map(views, name.split())), missing)
                cache.write(missing, {"is_copy": np.fromiter(answers, bool)})
            return [bool(cache.read(name)["is_copy"]) for name in names]

        yield confirm
