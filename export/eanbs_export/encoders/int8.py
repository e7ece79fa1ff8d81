"""int8 encoders, for CPUs. No scale depends on the batch, so a post's score does not depend on its neighbours."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from eanbs.runtime import Arrays
from eanbs_export.encoders.rewriting import Rewrite, activations

_LARGEST_WEIGHT = 63
"""Processors without VNNI add pairs of products in 16 bits, which weights up to 127 would overflow."""
_HEADROOM = 1.25
"""A static scale covers this multiple of the calibration samples' range."""
_BOUNDED = ("LayerNormalization", "Reshape")
"""Operators whose output is bounded enough for a static scale: normalised values, or attention's weighted means."""
_LOWEST_GELU = 0.17


@contextmanager
def int8_writer(source: Path, path: Path, samples: Sequence[Arrays]) -> Iterator[Callable[[Collection[str]], None]]:
    """Yield a function that writes a graph's int8 variant, leaving the nodes that it is given in fp32.

    `samples` calibrate the activation ranges, once for all calls.
    """
    if layers := _linear_layers(Rewrite(source)):
        peaks = _channel_peaks(source, list(layers), samples)
        yield lambda exact: _Transformer(Rewrite(source), peaks).write(path, exact)
        return
    with TemporaryDirectory() as folder:
        onnx.save(with_plain_weights(source), whole := Path(folder) / "whole.onnx")  # The quantiser writes there too.
        yield partial(_quantise_convolutions, whole, path, samples)


def segments(source: Path, count: int) -> list[list[str]]:
    """Split a graph into `count` consecutive segments of about equal length, and return each one's node names."""
    rewrite = Rewrite(source)
    names = [node.name for node in rewrite.graph.node if node.output[0] not in rewrite.widened]
    return [part.tolist() for part in np.array_split(names, count)]


def _linear_layers(rewrite: Rewrite) -> dict[str, list[onnx.NodeProto]]:
    """Find the linear layers, and group them by their input. Query, key and value share one."""
    layers: dict[str, list[onnx.NodeProto]] = {}
    for node in rewrite.graph.node:
        if node.op_type == "MatMul" and rewrite.rank(node.input[1]) == 2:
            layers.setdefault(node.input[0], []).append(node)
    return layers


def _channel_peaks(source: Path, names: Sequence[str], samples: Sequence[Arrays]) -> Arrays:
    """Find the largest magnitude in each channel of the linear layers' inputs."""
    peaks: Arrays = {}
    for tensors in activations(source, names, samples):
        for name, values in tensors.items():
            peak = np.abs(values).reshape(-1, values.shape[-1]).max(0)
            peaks[name] = np.maximum(peaks.get(name, peak), peak)
    return peaks


class _Transformer:
    """Quantises a transformer's linear layers, after smoothing their inputs (Xiao et al., SmoothQuant, 2023).

    A few outlier channels are a hundred times the rest, and would use up the int8 range. Smoothing moves part of each
    channel's magnitude into the weights. Most inputs then fit one static scale, which is almost free. The output of an
    activation function can be huge for a few tokens, so it gets a dynamic per-token scale.
    """

    def __init__(self, rewrite: Rewrite, peaks: Arrays) -> None:
        self._rewrite, self._peaks = rewrite, peaks
        self._layers = _linear_layers(rewrite)
        self._producers = {name: node for node in rewrite.graph.node for name in node.output}
        self._consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in rewrite.graph.node:
            for name in node.input:
                self._consumers[name].append(node)
        self._step = rewrite.constant("int8/step", np.array(1 / 127, np.float32))
        self._zero = rewrite.constant("int8/zero", np.array(128, np.uint8))
        self._written: set[str] = set()

    def write(self, path: Path, exact: Collection[str]) -> None:
        for node in self._rewrite.graph.node:
            if node.output[0] in self._written:
                continue
            layers = self._layers.get(node.input[0], []) if node.op_type == "MatMul" else []
            if node in layers and layers[0].name not in exact:
                self._write_layers(node.input[0])
            elif node.op_type == "Gelu":  # onnxruntime's exact GELU is faster than its tanh approximation.
                self._rewrite.add("Gelu", [node.input[0]], node.output[0])
            else:
                self._rewrite.keep(node)
        self._rewrite.save(path)

    def _write_layers(self, x: str) -> None:
        """Quantise an input, and write all the layers that read it."""
        rewrite = self._rewrite
        weights = [rewrite.read(layer.input[1]) for layer in self._layers[x]]
        peaks = _floored(self._peaks[x])
        sizes = np.sqrt(np.square(np.hstack(weights)).mean(1))
        smoothing = np.sqrt(peaks / _floored(sizes))
        smoothing *= _HEADROOM * (peaks / smoothing).max()  # The smooth input then lies between -1 and 1.
        smooth = rewrite.add("Mul", [x, rewrite.constant(f"{x}/smoothing", 1 / smoothing)], f"{x}/smooth")
        token_scale = None
        if x not in self._producers or self._producers[x].op_type not in _BOUNDED:
            token_scale = self._token_scale(x, smooth, smoothing)
            smooth = rewrite.add("Mul", [smooth, rewrite.add("Reciprocal", [token_scale], f"{x}/inverse")], f"{x}/unit")
        rounded = rewrite.add("QuantizeLinear", [smooth, self._step, self._zero], f"{x}/int8")
        for layer, weight in zip(self._layers[x], weights, strict=True):
            self._write_product(rounded, weight * smoothing[:, None], layer.output[0], token_scale)

    def _token_scale(self, x: str, smooth: str, smoothing: NDArray[np.float32]) -> str:
        rewrite = self._rewrite
        if x in self._producers and self._producers[x].op_type == "Gelu":  # It is never far below zero.
            sizes, least = smooth, _LOWEST_GELU / float(np.median(smoothing))
        else:
            sizes, least = rewrite.add("Abs", [smooth], f"{x}/abs"), 1e-12
        last_axis = rewrite.constant("int8/last_axis", np.array([-1], np.int64))
        largest = rewrite.add("ReduceMax", [sizes, last_axis], f"{x}/largest")
        return rewrite.add("Max", [largest, rewrite.constant(f"{x}/least", np.array(least, np.float32))], f"{x}/scale")

    def _write_product(self, x: str, weight: NDArray[np.float32], y: str, token_scale: str | None) -> None:
        rewrite = self._rewrite
        scale = np.maximum(np.abs(weight).max(0), 1e-12) / _LARGEST_WEIGHT
        rounded = rewrite.constant(f"{y}/weight", np.round(weight / scale).astype(np.int8))
        inputs = [x, rounded, self._step, rewrite.constant(f"{y}/weight_scale", scale), self._zero]
        product = partial(rewrite.add, "MatMulIntegerToFloat", domain="com.microsoft")
        if token_scale:
            rewrite.add("Mul", [product(inputs, f"{y}/unscaled"), token_scale], y)
        elif addition := self._bias_addition(y):  # Fuse the bias into the matmul, where it is free.
            (bias,) = set(addition.input) - {y}
            self._written.add(product([*inputs, "", bias], addition.output[0]))
        else:
            product(inputs, y)
        self._written.add(y)

    def _bias_addition(self, y: str) -> onnx.NodeProto | None:
        if len(nodes := self._consumers[y]) != 1 or nodes[0].op_type != "Add":
            return None
        return nodes[0] if 1 in map(self._rewrite.rank, nodes[0].input) else None


def _floored(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Floor the smallest values, since a channel that is small in the calibration samples may not be in other posts."""
    return np.maximum(values, max(0.25 * float(np.median(values)), 1e-6))


def _quantise_convolutions(source: Path, path: Path, samples: Sequence[Arrays], exact: Collection[str]) -> None:
    """Apply static quantisation, which suits convolutional networks, since they have no outlier channels."""

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(samples)

        def get_next(self) -> Arrays | None:
            return next(self.remaining, None)

    with quietly():
        quantization.quantize_static(
            source,
            path,
            Samples(),
            quantization.QuantFormat.QOperator,
            per_channel=True,
            reduce_range=True,  # As for _LARGEST_WEIGHT.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            nodes_to_exclude=list(exact),
            calibration_cache_path=source.with_suffix(".json"),
        )


@contextmanager
def quietly() -> Iterator[None]:
    """Silence onnxruntime's quantiser, which gives advice on the root logger."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def with_plain_weights(source: Path) -> onnx.ModelProto:
    """Load a graph with its weights in full precision, as onnxruntime's quantiser needs them."""
    rewrite = Rewrite(source)
    model = onnx.load(source)
    nodes = [node for node in model.graph.node if node.output[0] not in rewrite.widened]
    weights = [tensor for tensor in model.graph.initializer if tensor.name not in rewrite.widened.values()]
    weights += [onnx.numpy_helper.from_array(rewrite.read(name), name) for name in rewrite.widened]
    model.graph.CopyFrom(onnx.helper.make_graph(nodes, "plain", model.graph.input, model.graph.output, weights))
    return model
