"""Run encoders' graphs on a Dask cluster. Each worker exports them for itself, or takes them from its own cache."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from eanbs.cores import CORES
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.weights import find_weights
from eanbs.errors import EanbsError
from eanbs.runtime import Arrays, Device, Graph, gpu_present
from eanbs_export.encoders.storing import store_encoders

if TYPE_CHECKING:
    from distributed import Client

_loading = threading.Lock()


class DaskCluster:
    def __init__(self, client: "Client", encoders: Sequence[Pretrained]) -> None:
        self._client, self._encoders = client, {encoder.row.name: encoder for encoder in encoders}

    def has_gpu(self) -> bool:
        return self._client.submit(gpu_present, pure=False).result()

    def load_graph(self, path: Path, device: Device) -> "_RemoteGraph":
        return _RemoteGraph(self._client, self._encoders[path.name.partition(".")[0]], path.name, device)


class _RemoteGraph:
    likes_large_batches = True

    def __init__(self, client: "Client", encoder: Pretrained, file: str, device: Device) -> None:
        self._client, self._graph = client, (encoder, file, device)
        self.metadata: dict[str, str] = {}
        self.input_shapes, self.shapes = client.submit(_describe, *self._graph, pure=False).result()
        self.inputs = list(self.input_shapes)

    def run(self, arrays: Arrays) -> Arrays:
        return self._client.submit(_run, *self._graph, arrays, pure=False).result()


def _describe(encoder: Pretrained, file: str, device: Device) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    with _loading:
        graph = _load(encoder, file, device)
    return graph.input_shapes, graph.shapes


def _run(encoder: Pretrained, file: str, device: Device, arrays: Arrays) -> Arrays:
    with _loading:
        graph = _load(encoder, file, device)
    return graph.run(arrays)


@lru_cache(maxsize=1)
def _load(encoder: Pretrained, file: str, device: Device) -> Graph:
    """Load a graph on a worker, which downloads hub weights itself. Local ones need the same path on every machine."""
    weights = encoder.weights
    if weights.is_from_hub:
        encoder = replace(encoder, weights=find_weights(weights.name, Path(), "the encoder", weights.revision))
    elif not weights.path.exists():
        raise EanbsError(f"A Dask worker has no {weights.path}. Put the weights at that path on every machine.")
    with TemporaryDirectory() as folder:
        store_encoders(Path(folder), [encoder])
        return Graph(Path(folder) / file, device, threads=CORES)
