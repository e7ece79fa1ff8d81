"""int8 encoders, for CPUs. No scale depends on the batch, so a post's score does not depend on its neighbours."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from eanbs.preprocessing.inputs import Arrays
from eanbs.scoring.runtime import Graph
from eanbs_export.rewriting import Rewrite

_LARGEST_WEIGHT = 63
"""Processors without VNNI add pairs of products in 16 bits, which weights up to 127 would overflow."""


def write_int8(source: Path, path: Path, samples: Sequence[Arrays]) -> None:
    """Write a graph's int8 variant. `samples` are training posts, which show how large the activations get."""
    rewrite = Rewrite(source)
    if _linear_layers(rewrite):
        _per_token(rewrite, _channel_peaks(source, samples))
        rewrite.save(path)
    else:
        _static(source, path, [{each.name: sample[each.name] for each in rewrite.graph.input} for sample in samples])


def _linear_layers(rewrite: Rewrite) -> dict[str, list[onnx.NodeProto]]:
    """Find the linear layers, and group them by their input. Query, key and value share one."""
    layers: dict[str, list[onnx.NodeProto]] = {}
    for node in rewrite.graph.node:
        if (
            node.op_type == "MatMul"
            and node.input[1] in rewrite.tensors
            and len(rewrite.tensors[node.input[1]].dims) == 2
        ):
            layers.setdefault(node.input[0], []).append(node)
    return layers


def _channel_peaks(source: Path, samples: Sequence[Arrays]) -> Arrays:
    """Find the largest magnitude in each channel of each linear layer's input."""
    rewrite = Rewrite(source)
    for node in rewrite.graph.node:
        rewrite.keep(node)
    names = list(_linear_layers(rewrite))
    rewrite.graph.output.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names
    )
    probed = source.with_suffix(".probed.onnx")
    rewrite.save(probed)
    graph = Graph(probed, "cpu")
    peaks: Arrays = {}
    for sample in samples:
        outputs = graph.run(sample)
        for name in names:
            peak = np.abs(outputs[name]).reshape(-1, outputs[name].shape[-1]).max(0)
            peaks[name] = np.maximum(peaks.get(name, peak), peak)
    for path in (probed, probed.with_suffix(".weights")):
        path.unlink()
    return peaks


def _per_token(rewrite: Rewrite, peaks: Arrays) -> None:
    """Quantise with a scale for each token and each output channel, after smoothing (Xiao et al., SmoothQuant, 2023).

    A few of a transformer's channels are a hundred times the rest, and would take all 8 bits. Smoothing moves
    part of each channel's size into the weights.
    """
    layers = _linear_layers(rewrite)
    step = rewrite.constant("int8/step", np.array(1 / 127, np.float32))
    zero = rewrite.constant("int8/zero", np.array(128, np.uint8))
    last = rewrite.constant("int8/last_axis", np.array([-1], np.int64))
    tiny = rewrite.constant("int8/tiny", np.array(1e-12, np.float32))
    smoothing: dict[str, NDArray[np.float32]] = {}
    for node in rewrite.graph.node:
        if not node.input or node not in layers.get(x := node.input[0], ()):
            rewrite.keep(node)
            continue
        if x not in smoothing:
            sizes = np.max([np.abs(rewrite.read(each.input[1])).max(1) for each in layers[x]], axis=0)
            smoothing[x] = np.sqrt(_floored(peaks[x]) / _floored(sizes))
            smooth = rewrite.add("Mul", [x, rewrite.constant(f"{x}/smoothing", 1 / smoothing[x])], f"{x}/smooth")
            largest = rewrite.add("ReduceMax", [rewrite.add("Abs", [smooth], f"{x}/abs"), last], f"{x}/largest")
            scaled = rewrite.add("Div", [smooth, rewrite.add("Max", [largest, tiny], f"{x}/scale")], f"{x}/scaled")
            rewrite.add("QuantizeLinear", [scaled, step, zero], f"{x}/int8")
        y = node.output[0]
        weight = rewrite.read(node.input[1]) * smoothing[x][:, None]
        scale = np.maximum(np.abs(weight).max(0), 1e-12) / _LARGEST_WEIGHT
        rounded = rewrite.constant(f"{y}/weight", np.round(weight / scale).astype(np.int8))
        inputs = [f"{x}/int8", rounded, step, rewrite.constant(f"{y}/weight_scale", scale), zero]
        rewrite.add(
            "Mul",
            [rewrite.add("MatMulIntegerToFloat", inputs, f"{y}/unscaled", domain="com.microsoft"), f"{x}/scale"],
            y,
        )


def _floored(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Raise the smallest values, since a channel that was quiet in the samples may not be in other posts."""
    return np.maximum(values, max(0.25 * float(np.median(values)), 1e-6))


def _static(source: Path, path: Path, samples: Sequence[Arrays]) -> None:
    """Quantise with fixed scales, which suit convolutional networks, since those have no outlying channels."""

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(samples)

        def get_next(self) -> Arrays | None:
            return next(self.remaining, None)

    logging.disable(logging.WARNING)  # It advises on the root logger.
    try:
        with TemporaryDirectory() as folder:
            onnx.save(onnx.load(source), whole := Path(folder) / "whole.onnx")  # It writes beside its input.
            quantization.quantize_static(
                whole,
                path,
                Samples(),
                quantization.QuantFormat.QOperator,
                per_channel=True,
                reduce_range=True,  # As for _LARGEST_WEIGHT.
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
    finally:
        logging.disable(logging.NOTSET)
