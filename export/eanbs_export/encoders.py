"""Export each frozen encoder once, into the per-user cache, from which every bundle copies its files."""

import json
import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from filelock import FileLock

from eanbs.bundle import PARITY, PROBES, Precision, graph_path
from eanbs.encoders.cache import cache_folder
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.table import COPY_PIXELS
from eanbs.errors import EanbsError
from eanbs.files import replacing
from eanbs.hashing import digest, hash_file
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.preprocessing.tokens import TokenFormat
from eanbs.scoring.runtime import Graph
from eanbs.source_code import code_hash
from eanbs_export.fp16 import write_fp16
from eanbs_export.graphs import write_encoder
from eanbs_export.int8 import write_int8
from eanbs_export.samples import probe_images, probe_inputs, sample_inputs

log = logging.getLogger(__name__)

_HASHES = "hashes.json"


@dataclass(frozen=True)
class ExportedEncoder:
    encoder: Encoder
    folder: Path

    def graph(self, precision: Precision) -> Graph:
        return Graph(graph_path(self.folder, self.encoder.row.name, precision), "cpu")

    def probes(self) -> Arrays:
        """Return the probes' inputs, and their outputs in full precision."""
        with np.load(self.folder / PROBES, allow_pickle=False) as file:
            return dict(file)

    def copy_to(self, bundle: Path) -> None:
        for path in self.folder.glob(f"{self.encoder.row.name}.*"):
            shutil.copyfile(path, bundle / path.name)


def export_model_encoder(encoder: Encoder, preprocessor: Preprocessor) -> ExportedEncoder:
    """Export one of a model's encoders, at every precision."""
    name, format = encoder.row.name, encoder.row.preprocessing
    probes = {key: array for key, array in probe_inputs(preprocessor).items() if key in format.input_names}

    def write(folder: Path) -> None:
        _write_in_full_precision(encoder, probes, folder)
        write_int8(graph_path(folder, name), graph_path(folder, name, "int8"), sample_inputs(preprocessor))
        write_fp16(graph_path(folder, name), graph_path(folder, name, "fp16"))

    is_text = isinstance(format, TokenFormat)
    return _cached(encoder, f"{preprocessor.format.cleaning} {preprocessor.max_tokens}" if is_text else "", write)


def export_copy_encoder(encoder: Encoder) -> ExportedEncoder:
    def write(folder: Path) -> None:
        probes = COPY_PIXELS.inputs(probe_images())
        expected = _write_in_full_precision(encoder, probes, folder)["embedding"]
        path = graph_path(folder, encoder.row.name)
        difference = np.abs(Graph(path, "cpu").run(probes)["embedding"] - expected).max()
        if not difference <= PARITY:
            raise EanbsError(f"Export failed: {path.name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")

    return _cached(encoder, "", write)


def _write_in_full_precision(encoder: Encoder, probes: Arrays, folder: Path) -> Arrays:
    log.info("Exporting the %s graph", encoder.row.name)
    outputs = encoder.run(probes)
    np.savez(folder / PROBES, allow_pickle=False, **probes, **outputs)
    encoder.network.module.cpu()
    write_encoder(encoder, {name: torch.from_numpy(array) for name, array in probes.items()}, folder)
    return outputs


def _cached(encoder: Encoder, settings: str, write: Callable[[Path], None]) -> ExportedEncoder:
    libraries = [*map(version, ("torch", "transformers", "onnxscript")), onnxruntime.__version__]
    identity = f"{encoder.identity} {settings} {libraries} {code_hash([__name__])}"
    folder = cache_folder() / "graphs" / digest(identity.encode())
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _is_whole(folder):
            with replacing(folder, folder.with_suffix(".part")) as draft:
                draft.mkdir()
                write(draft)
                hashes = {path.name: hash_file(path) for path in draft.iterdir()}
                (draft / _HASHES).write_text(json.dumps(hashes))
    return ExportedEncoder(encoder, folder)


def _is_whole(folder: Path) -> bool:
    try:
        hashes = json.loads((folder / _HASHES).read_bytes())
        return all(hash_file(folder / name) == expected for name, expected in hashes.items())
    except (OSError, ValueError):
        return False
