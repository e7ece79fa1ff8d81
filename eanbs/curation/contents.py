"""Find what usable files hold beside their first picture: a video's other key frames, and the words in a picture."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tqdm import tqdm

from eanbs.copies.stills import frames_as_files
from eanbs.curation.shards import Shards, ShardWriter
from eanbs.encoders.cache import FeatureCache
from eanbs.post import batched
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.picture_words import WordReader, installed_models
from eanbs.preprocessing.video import container_of
from eanbs.source_code import code_hash


def read_words(keys: Sequence[str], shards: Shards) -> dict[str, str]:
    """Return the words in each image that has any. Reading is slow, so the answers are cached."""
    reader = WordReader(installed_models())
    identity = f"words {version('rapidocr')} {code_hash([WordReader.__module__])}"
    with FeatureCache(identity) as cache, ThreadPoolExecutor(CORES) as pool:
        missing = cache.missing(keys)
        for batch in batched(tqdm(missing, desc="Reading words", mininterval=2), 32 * CORES):
            cache.write(batch, {"words": np.array(list(pool.map(lambda key: reader.read(shards.content(key)), batch)))})
        return {key: words for key in keys if (words := str(cache.read(key)["words"]))}


def pack_frames(keys: Sequence[str], shards: Shards, folder: Path) -> dict[str, list[str]]:
    """Write the key frames of those files that are videos into `folder`, and return their keys by video."""
    videos = [key for key in keys if container_of(shards.content(key))]
    frames_of = {}
    with ShardWriter(folder) as frames, ThreadPoolExecutor(CORES) as pool:
        for batch in batched(videos, CORES):
            for video, files in zip(batch, pool.map(frames_as_files, map(shards.content, batch)), strict=True):
                frames_of[video] = list(map(frames.add, files))
    return frames_of
