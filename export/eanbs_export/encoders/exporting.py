"""Turn a pretrained encoder into checked graphs."""

import logging
import pkgutil
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from eanbs.encoders import probes
from eanbs.encoders.bert import MeanPooling
from eanbs.encoders.contents import Exported
from eanbs.encoders.loading import load_tokenizer, round_to_half
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.table import COPY_ENCODER, EncoderRow
from eanbs.errors import EanbsError
from eanbs.preprocessing.inputs import InputFormat, Preprocessor
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.runtime import PARITY, Arrays, Graph, Precision, graph_path, remove_graphs
from eanbs_export.encoders.fp16 import fits_fp16, write_fp16
from eanbs_export.encoders.graphs import write_graph
from eanbs_export.encoders.int8 import int8_writer, segments
from eanbs_export.encoders.samples import sample_inputs

log = logging.getLogger(__name__)

MAX_ERROR = 0.4
"""The largest relative error against fp32 on the probes at which a lower precision is kept."""
_SEGMENTS = 6


def export_encoder(encoder: Pretrained, folder: Path) -> Exported:
    """Write an encoder's graphs, tokenizer and probes."""
    row, format = encoder.row, encoder.row.preprocessing
    network = pkgutil.resolve_name(row.loader)(encoder.weights).requires_grad_(False).eval()
    round_to_half(network)
    if isinstance(format, TokenFormat):
        load_tokenizer(encoder.weights, format, encoder.max_tokens).save(str(folder / format.tokenizer_file))
    preprocessor = Preprocessor(folder, InputFormat("light", {}))
    with FlopCounterMode(display=False) as counter:
        own_probes = _with_outputs(network, row, preprocessor.inputs_for(format, probes.TEXTS, probes.probe_images()))
    operations = counter.get_total_flops() / len(probes.TEXTS)
    np.savez(probes.probes_path(folder, row.name), allow_pickle=False, **own_probes)

    path = graph_path(folder, row.name)
    samples = sample_inputs(preprocessor, format)
    example = {name: torch.from_numpy(own_probes[name]) for name in format.input_names}
    write_graph(network, example, row.outputs, path)
    # The last sample differs from the probes in batch size and text length, which tests the dynamic axes.
    _require_parity(path, [own_probes, _with_outputs(network, row, samples[-1])])
    if row == COPY_ENCODER:
        return Exported(operations=operations, errors={})
    _write_close_int8(path, graph_path(folder, row.name, "int8"), samples, own_probes)
    if fits_fp16(path, samples[::5]):
        write_fp16(path, graph_path(folder, row.name, "fp16"))
    else:
        log.info("The %s encoder would overflow at fp16, and runs in full precision instead.", row.name)
    return Exported(operations=operations, errors=_keep_close_variants(folder, row.name, own_probes))


def _with_outputs(network: nn.Module, row: EncoderRow, inputs: Arrays) -> Arrays:
    results = network(*(torch.from_numpy(inputs[name]) for name in row.preprocessing.input_names))
    return inputs | {name: result.numpy() for name, result in zip(row.outputs, results, strict=True)}


def _require_parity(path: Path, batches: list[Arrays]) -> None:
    graph = Graph(path, "cpu")
    error = np.max([[*probes.relative_errors(graph, batch).values()] for batch in batches])
    if not error <= PARITY:
        raise EanbsError(f"Export failed: {path.name} differs from PyTorch by {error:.1e}, over {PARITY:.0e}.")


def _write_close_int8(source: Path, path: Path, samples: list[Arrays], own_probes: Arrays) -> None:
    """Write the int8 graph. If its error is too large, keep the most sensitive layers, up to half, in fp32."""
    with int8_writer(source, path, samples) as write:

        def error_with(exact: list[str]) -> float:
            write(exact)
            errors = probes.relative_errors(Graph(path, "cpu"), own_probes)
            return float(np.nan_to_num(list(errors.values()), nan=np.inf).max())

        if error_with([]) <= MAX_ERROR:
            return
        log.debug("Looking for the layers of %s that int8 harms most", source.name)
        exact: list[str] = []
        for segment in sorted(segments(source, _SEGMENTS), key=error_with)[: _SEGMENTS // 2]:
            exact += segment
            if error_with(exact) <= MAX_ERROR:
                return


def _keep_close_variants(folder: Path, name: str, own_probes: Arrays) -> dict[Precision, dict[str, float]]:
    kept: dict[Precision, dict[str, float]] = {}
    precision: Precision
    for precision in ("int8", "fp16"):
        if not (path := graph_path(folder, name, precision)).exists():
            continue
        errors = probes.relative_errors(Graph(path, "cpu"), own_probes)
        if all(error <= MAX_ERROR for error in errors.values()):
            kept[precision] = errors
        else:
            log.info("The %s encoder loses too much at %s, and runs in full precision instead.", name, precision)
            remove_graphs(folder, precision)
    return kept


def reduce_word_table(encoder: Pretrained, width: int) -> np.ndarray:
    """Reduce the text encoder's embedding table to `width` dimensions by PCA. It depends on no post."""
    table = MeanPooling(encoder.weights).word_table()
    centred = table.sub_(table.mean(0)).numpy()  # NumPy multiplies several times faster here than PyTorch.
    narrow = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -width:]
    return (narrow / narrow.std()).astype(np.float16)
