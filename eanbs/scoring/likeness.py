"""The bundle's copy encoder. It is small, and runs on the CPU, where confirming a copy costs as much."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.bundle import COPIES, Manifest, graph_path
from eanbs.data.copies.pictures import PIXELS
from eanbs.errors import EanbsError
from eanbs.scoring.runtime import Graph


class Likeness:
    def __init__(self, bundle: Path) -> None:
        if not (origin := Manifest.load(bundle).copy_encoder):
            raise EanbsError(f"{bundle} is from before bundles could find copies. Run `eanbs run` in its workspace.")
        self.revision = origin.revision
        self._graph = Graph(graph_path(bundle, COPIES), "cpu")

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        return self._graph.run({"pixel_values": PIXELS.pixels(image)[None]})["likeness"][0]
