"""Encode many texts or images through the cache, on this machine or on a Dask cluster."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tqdm import tqdm

from eanbs.cluster import SCHEDULER, run_on_cluster
from eanbs.encoders.cache import FeatureCache, Features
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.table import EncoderRow
from eanbs.encoders.weights import Weights, find_weights
from eanbs.errors import EanbsError
from eanbs.hashing import digest
from eanbs.post import batched, one_ahead
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.inputs import Arrays
from eanbs.preprocessing.pixels import PixelFormat
from eanbs.preprocessing.tokens import TokenFormat

Contents = Arrays | list[bytes]
"""A batch of tokenised texts, or of image files."""
Batch = tuple[list[str], Contents]


def encode_texts(
    encoder: Encoder, tokenizer: Tokenizer, cleaned: Sequence[str], rough: Container[str] = ()
) -> Iterator[Features]:
    """Yield the outputs for each of some distinct texts. Those in `rough` may be encoded in a faster type of number."""
    format = encoder.row.preprocessing
    assert isinstance(format, TokenFormat)
    texts = {digest(text.encode()): text for text in cleaned}

    def length(key: str) -> int:
        return len(tokenizer.encode(texts[key]))

    def batches(keys: list[str]) -> Iterator[Batch]:
        # A batch has one length, since padding would change how a text's outputs are rounded.
        for _, same_length in groupby(sorted(keys, key=length), length):
            for batch in batched(same_length, 4 * _batch_size()):
                yield batch, format.inputs(tokenizer, [texts[key] for key in batch])

    identity = f"{encoder.identity} {digest(tokenizer.to_str().encode())}"
    return _through_cache(encoder, identity, {key: text not in rough for key, text in texts.items()}, batches)


def encode_images(
    encoder: Encoder, keys: Sequence[str], load: Callable[[str], bytes], rough: Container[str] = ()
) -> Iterator[Features]:
    """Yield the outputs for each image, given the hashes of their files and a way to read each."""
    format = encoder.row.preprocessing
    assert isinstance(format, PixelFormat)

    def batches(keys: list[str]) -> Iterator[Batch]:
        size = _batch_size() * max(1, (224 // format.crop) ** 2)  # Smaller images go in larger batches.
        return ((batch, list(map(load, batch))) for batch in batched(keys, size))

    return _through_cache(encoder, encoder.identity, {key: key not in rough for key in keys}, batches)


def _through_cache(
    encoder: Encoder, identity: str, is_exact: dict[str, bool], batches: Callable[[list[str]], Iterator[Batch]]
) -> Iterator[Features]:
    with ExitStack() as stack:
        caches = {
            exact: stack.enter_context(FeatureCache(identity if exact else f"{identity} rough"))
            for exact in (True, False)
        }
        with tqdm(total=len(is_exact), desc=f"Encoding for {encoder.row.name}", mininterval=2) as progress:
            cached = 0
            for exact, cache in caches.items():
                keys = [key for key in is_exact if is_exact[key] == exact]
                missing = cache.missing(keys)
                cached += len(keys) - len(missing)
                progress.initial = cached  # The rate counts only this run's work.
                progress.update(len(keys) - len(missing))
                for batch, outputs in _encode(encoder, batches(missing), exact) if missing else ():
                    cache.write(batch, outputs)
                    progress.update(len(batch))
        yield from (caches[exact].read(key) for key, exact in is_exact.items())


def _encode(encoder: Encoder, batches: Iterable[Batch], exact: bool) -> Iterator[tuple[list[str], Features]]:
    if scheduler := os.environ.get(SCHEDULER):
        task = partial(_encode_on_a_worker, encoder.row, encoder.weights, exact)
        yield from run_on_cluster(scheduler, ((keys, partial(task, contents)) for keys, contents in batches))
        return
    with ThreadPoolExecutor(CORES) as pool:
        for keys, inputs in one_ahead((keys, _start(encoder, contents, pool)) for keys, contents in batches):
            yield keys, _as_stored(encoder.run(inputs(), exact))


def _start(encoder: Encoder, contents: Contents, pool: Executor) -> Callable[[], Arrays]:
    return encoder.start_decoding(contents, pool) if isinstance(contents, list) else contents.copy


def _encode_on_a_worker(row: EncoderRow, weights: Weights, exact: bool, contents: Contents) -> Features:
    encoder = _workers_encoder(row, weights)
    with ThreadPoolExecutor(CORES) as pool:
        return _as_stored(encoder.run(_start(encoder, contents, pool)(), exact))


@lru_cache(maxsize=1)
def _workers_encoder(row: EncoderRow, weights: Weights) -> Encoder:
    """A worker gets the hub's weights by itself. Local ones must lie at the same path as on the pipeline's machine."""
    if weights.path.exists():
        return Encoder(row, weights)
    if not weights.is_from_hub:
        raise EanbsError(f"A Dask worker has no {weights.path}. Put the weights at that path on every machine.")
    return Encoder(row, find_weights(weights.name, Path(), "the encoder", weights.revision))


def _as_stored(outputs: Arrays) -> Features:
    return {name: array.astype(np.float16) for name, array in outputs.items()}


def _batch_size() -> int:
    from eanbs.encoders.frozen import best_device  # It brings torch, which a process with faiss must not load.

    return 64 if os.environ.get(SCHEDULER) or best_device().type == "cuda" else 4
