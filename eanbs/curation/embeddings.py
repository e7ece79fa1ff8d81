"""Embed pictures for the search for copies, without torch in this process.

The search needs faiss. It and torch each bring their own OpenMP, and on macOS a process that loads both aborts.
"""

import multiprocessing
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eanbs.curation.shards import Shards
from eanbs.encoders.cache import FeatureCache
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.encoding import encode_images


def embed_pictures(encoder: Encoder, keys: Sequence[str], shards: Sequence[Path]) -> NDArray[np.float16]:
    """Have another process fill the cache with what it lacks, and then read the embeddings from there."""
    with FeatureCache(encoder.identity) as cache:
        if missing := cache.missing(keys):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                pool.submit(_fill_cache, encoder, missing, shards).result()
        return np.array([cache.read(key)["embedding"] for key in keys])


def _fill_cache(encoder: Encoder, keys: Sequence[str], shards: Sequence[Path]) -> None:
    deque(encode_images(encoder, keys, Shards(*shards).content), maxlen=0)
