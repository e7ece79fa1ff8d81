"""An encoder that is ready to use: a row of the table, with the weights that a workspace names."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from eanbs.config import Params
from eanbs.encoders.cache import Features, cached_features
from eanbs.encoders.origin import Origin
from eanbs.encoders.table import COPY_ENCODER, TEXT_ENCODER, EncoderRow, image_encoder_rows
from eanbs.encoders.weights import Weights, find_weights
from eanbs.hashing import digest
from eanbs.preprocessing.images import DECODERS, with_decoded
from eanbs.preprocessing.pixels import PixelFormat
from eanbs.preprocessing.tokens import TokenFormat
from eanbs.source_code import code_hash

if TYPE_CHECKING:
    from eanbs.encoders.frozen import FrozenNetwork


@dataclass(frozen=True)
class Encoder:
    row: EncoderRow
    weights: Weights

    @property
    def origin(self) -> Origin:
        return Origin(name=self.weights.name, revision=self.weights.revision)

    @cached_property
    def network(self) -> "FrozenNetwork":
        """The network is loaded on its first use, which never comes if the cache holds every output."""
        from eanbs.encoders.frozen import FrozenNetwork  # It brings torch, which a process with faiss must not load.

        return FrozenNetwork(pkgutil.resolve_name(self.row.loader)(self.weights))

    @cached_property
    def identity(self) -> str:
        """Name all that decides the outputs for a given content: the row, the weights and the code that runs."""
        modules = [self.row.loader_module, type(self.row.preprocessing).__module__, "eanbs.encoders.frozen"]
        if self.row.modality == "image":
            modules.append(with_decoded.__module__)
        return f"{self.row} {self.weights.revision} {code_hash(modules)}"

    def encode_texts(self, tokenizer: Tokenizer, cleaned: Sequence[str]) -> Iterator[Features]:
        """Yield the outputs for each of some distinct texts. A batch holds least padding if they come by length."""
        format = self.row.preprocessing
        assert isinstance(format, TokenFormat)
        texts = {digest(text.encode()): text for text in cleaned}

        def encode(keys: Sequence[str]) -> Features:
            return self._run(format.inputs(tokenizer, [texts[key] for key in keys]))

        identity = f"{self.identity} {digest(tokenizer.to_str().encode())}"
        return cached_features(identity, list(texts), encode, f"Encoding for {self.row.name}", 4 * _batch_size())

    def encode_images(self, keys: Sequence[str], load: Callable[[str], bytes | None]) -> Iterator[Features]:
        """Yield the outputs for each image, given the hashes of their files and a way to read each."""
        format = self.row.preprocessing
        assert isinstance(format, PixelFormat)
        # Smaller images go in larger batches.
        batch_size = _batch_size() * max(1, (224 // format.crop) ** 2)

        def pixels(key: str) -> NDArray[np.float32]:
            content = load(key)
            return with_decoded(content, format.pixels) if content else format.inputs([None])["pixel_values"][0]

        with ThreadPoolExecutor(DECODERS) as pool:

            def encode(batch: Sequence[str]) -> Features:
                return self._run({"pixel_values": np.stack(list(pool.map(pixels, batch)))})

            yield from cached_features(self.identity, keys, encode, f"Encoding for {self.row.name}", batch_size)

    def _run(self, arrays: Mapping[str, NDArray[Any]]) -> Features:
        outputs = self.network.run([arrays[name] for name in self.row.preprocessing.input_names])
        return dict(zip(self.row.outputs, outputs, strict=True))


def find_encoders(params: Params, base: Path, revisions: Mapping[str, str] | None = None) -> list[Encoder]:
    """Find the weights of a model's encoders, the main text encoder first. `revisions` pins them, by row name."""
    pinned = revisions or {}
    text_weights = find_weights(params.text.encoder, base, "text.encoder", pinned.get(TEXT_ENCODER.name))
    encoders = [Encoder(TEXT_ENCODER, text_weights)]
    for row in image_encoder_rows(params.image.encoder):
        source = params.image.weights or row.repository
        assert source
        encoders.append(Encoder(row, find_weights(source, base, "image.weights", pinned.get(row.name))))
    return encoders


def find_copy_encoder(params: Params, base: Path, revision: str | None = None) -> Encoder:
    return Encoder(COPY_ENCODER, find_weights(params.dedupe.encoder, base, "dedupe.encoder", revision))


def _batch_size() -> int:
    from eanbs.encoders.frozen import best_device

    return 64 if best_device().type == "cuda" else 4
