"""An encoder that is ready to use: a row of the table, with the weights that a workspace names."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from eanbs.config import Params
from eanbs.encoders.origin import Origin
from eanbs.encoders.table import COPY_ENCODER, TEXT_ENCODER, EncoderRow, image_encoder_rows
from eanbs.encoders.weights import Weights, find_weights
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.inputs import Arrays
from eanbs.preprocessing.pixels import PixelFormat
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
        return f"{self.row} {self.weights.revision} {code_hash(modules)}"

    def start_decoding(self, contents: Sequence[bytes], pool: Executor) -> Callable[[], Arrays]:
        """Start decoding some images, and return a function that waits for them. An empty one gives zeros."""
        format = self.row.preprocessing
        assert isinstance(format, PixelFormat)

        def pixels(content: bytes) -> NDArray[np.float32]:
            if not content:
                return format.inputs([None])["pixel_values"][0]
            return with_decoded(content, format.pixels, format.decoded_side)

        decoded = pool.map(pixels, contents)
        return lambda: {"pixel_values": np.stack(list(decoded))}

    def run(self, arrays: Arrays, exact: bool = True) -> Arrays:
        outputs = self.network.run([arrays[name] for name in self.row.preprocessing.input_names], exact)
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
