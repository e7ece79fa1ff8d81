"""The bundle's copy encoder. It is small, and runs on the CPU, where confirming a copy costs as much."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.bundle import Manifest, graph_path
from eanbs.encoders.table import COPY_ENCODER, COPY_PIXELS
from eanbs.scoring.runtime import Graph


class CopyEmbedder:
    def __init__(self, bundle: Path) -> None:
        self.revision = Manifest.load(bundle).copy_encoder.revision
        self._graph = Graph(graph_path(bundle, COPY_ENCODER.name), "cpu")

    def embed(self, image: Image.Image) -> NDArray[np.float32]:
        (embeddings,) = self._graph.run(COPY_PIXELS.inputs([image])).values()
        return embeddings[0]
