"""Single encoders of a bundle or an index. They are small, and run on the CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

from eanbs.bundle import graph_path
from eanbs.encoders.table import COPY_ENCODER, COPY_PIXELS, TEXT_ENCODER
from eanbs.post import batched
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.tokens import WORDS
from eanbs.scoring.runtime import Graph


class CopyEmbedder:
    def __init__(self, folder: Path) -> None:
        self._graph = Graph(graph_path(folder, COPY_ENCODER.name), "cpu")

    def embed(self, image: Image.Image) -> NDArray[np.float32]:
        (embeddings,) = self._graph.run(COPY_PIXELS.inputs([image])).values()
        return embeddings[0]


class TextEmbedder:
    def __init__(self, folder: Path) -> None:
        fastest = graph_path(folder, TEXT_ENCODER.name, "int8")
        self._graph = Graph(fastest if fastest.exists() else graph_path(folder, TEXT_ENCODER.name), "cpu")
        self._tokenizer = Tokenizer.from_file(str(folder / WORDS.tokenizer_file))

    def embed(self, cleaned: Sequence[str]) -> NDArray[np.float32]:  # → unit (texts, d)
        lengths = [len(self._tokenizer.encode(text)) for text in cleaned]
        # A batch has one length, so that a text's vector does not depend on its neighbours.
        by_length = groupby(sorted(range(len(cleaned)), key=lengths.__getitem__), lengths.__getitem__)
        batches = [batch for _, rows in by_length for batch in batched(rows, 16)]
        vectors = np.empty((len(cleaned), *self._graph.shapes["text_vector"]), np.float32)

        def encode(rows: list[int]) -> None:
            vectors[rows] = self._graph.run(WORDS.inputs(self._tokenizer, [cleaned[row] for row in rows]))[
                "text_vector"
            ]

        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(encode, batches))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
