"""A loaded encoder, which embeds each distinct text or picture once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.cores import CORES
from eanbs.post import Modality, batched
from eanbs.preprocessing.images.pixels import PixelFormat
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.runtime import Arrays, Device, Precision, Runnable
from eanbs.storage.cache import Cache
from eanbs.storage.hashing import digest

_SMALL_BATCH = {"text": 8, "image": 1}
_LARGE_BATCH = {"text": 128, "image": 64}

TextInput = str | tuple[str, str]
"""A cleaned text, or a premise and a hypothesis."""
Encoded = Iterator[tuple[Any, Arrays]]
"""Pairs of a key and its outputs. Encoding starts eagerly, and iteration blocks until an item is ready."""


def runners_for(device: Device) -> ThreadPoolExecutor:
    """Return a thread pool for inference: a thread per core for small CPU batches, or one for large GPU batches."""
    return ThreadPoolExecutor(CORES if device == "cpu" else 1)


@dataclass(frozen=True)
class Encoder:
    """Embeds texts or pictures through a cache. A text's key is the cleaned text, and a picture's its file's hash."""

    graph: Runnable
    device: Device
    precision: Precision
    format: TokenFormat | PixelFormat
    preprocessor: Preprocessor
    cache: Cache
    identity: str
    """A hash of everything but the input that determines the outputs, used in cache keys."""

    @property
    def modality(self) -> Modality:
        return self.format.modality

    def zeros(self) -> Arrays:
        """Make the outputs that stand in for a missing text or picture."""
        return {name: np.zeros(shape, np.float32) for name, shape in self.graph.shapes.items()}

    def known(self, key: TextInput) -> Arrays | None:
        return self.cache.get(self._entry(key))

    def pixels(self, image: Image.Image) -> Arrays:
        assert isinstance(self.format, PixelFormat)
        return self.format.inputs([image])

    def encode_texts(self, cleaned: Iterable[TextInput], runners: Executor) -> Encoded:
        assert isinstance(self.format, TokenFormat)
        known, new = {}, {}
        for text in dict.fromkeys(cleaned):
            if outputs := self.known(text):
                known[text] = outputs
            else:
                new[text] = self.preprocessor.inputs_for(self.format, [text])
        return chain(known.items(), self.encode(new, runners))

    def vectors(self, cleaned: Sequence[TextInput], output: str) -> NDArray[np.float32]:  # → (texts, d)
        with runners_for(self.device) as runners:
            encoded = dict(self.encode_texts(cleaned, runners))
        return np.stack([encoded[text][output] for text in cleaned])

    def unit_vectors(self, cleaned: Sequence[str], output: str = "text_vector") -> NDArray[np.float32]:  # → (texts, d)
        vectors = self.vectors(cleaned, output)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def encode(self, inputs: Mapping[Any, Arrays], runners: Executor) -> Encoded:
        """Encode inputs, each a batch of one, and cache their outputs."""

        def encode_batch(keys: list[str]) -> list[tuple[str, Arrays]]:
            outputs = self.graph.run(_join([inputs[key] for key in keys]))
            # A row is copied, so that it does not keep its whole batch in memory.
            rows = [(key, {name: values[at].copy() for name, values in outputs.items()}) for at, key in enumerate(keys)]
            for key, row in rows:
                self.cache.set(self._entry(key), row)
            return rows

        lengths = {key: arrays[self.graph.inputs[0]].shape[1] for key, arrays in inputs.items()}
        return chain.from_iterable(runners.map(encode_batch, self._batches(lengths)))

    def _batches(self, lengths: Mapping[str, int]) -> Iterator[list[str]]:
        size = (_LARGE_BATCH if self.graph.likes_large_batches else _SMALL_BATCH)[self.modality]
        longest_first = sorted(lengths, key=lengths.__getitem__, reverse=True)
        if self.device == "cuda":
            yield from batched(longest_first, size)
            return
        # On a CPU, batch equal lengths only. Padding would change the last bits, which int8's rounding magnifies.
        for _, same_length in groupby(longest_first, lengths.__getitem__):
            yield from batched(same_length, size)

    def _entry(self, key: TextInput) -> str:
        return digest(f"{self.identity} {key}".encode())


def _join(longest_first: Sequence[Arrays]) -> Arrays:
    """Collate inputs into a batch, padding shorter texts with zeros, which their masks mark as padding."""
    batch = {}
    for name, longest in longest_first[0].items():
        batch[name] = np.zeros((len(longest_first), *longest.shape[1:]), longest.dtype)
        for row, arrays in zip(batch[name], longest_first, strict=True):
            row[: arrays[name].shape[1]] = arrays[name][0]
    return batch
