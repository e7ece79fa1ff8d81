"""An int8 graph for the OCR recognition network, which is most of the cost of a screenshot."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

from eanbs_export.encoders.int8 import quietly

_NARROWEST = 96
"""A convolution with fewer channels gains nothing."""


def write_int8_reader(source: Path, path: Path) -> None:
    """Quantise the matmuls dynamically. Scales are computed per line, so no script needs calibration samples."""
    with TemporaryDirectory() as folder, quietly():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = tidy = f"{folder}/tidy.onnx"
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])  # Folds biases into convolutions.
        onnx.save(_with_products(onnx.load(tidy)), tidy)
        quantization.quantize_dynamic(tidy, path, ["MatMul"], per_channel=True, reduce_range=True)


def _with_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """Write each wide 1 × 1 convolution as a matrix product, for which onnxruntime has faster int8 kernels."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        shape = list(weights[node.input[1]].dims) if node.op_type == "Conv" else []
        if shape[2:] != [1, 1] or min(shape[:2]) < _NARROWEST:
            nodes.append(node)
            continue
        (x, kernel, *bias), y = node.input, node.output[0]
        matrix = np.ascontiguousarray(numpy_helper.to_array(weights[kernel])[:, :, 0, 0].T)
        weights[kernel].CopyFrom(numpy_helper.from_array(matrix, kernel))
        nodes.append(helper.make_node("Transpose", [x], [f"{y}/channels_last"], perm=[0, 2, 3, 1]))
        nodes.append(helper.make_node("MatMul", [f"{y}/channels_last", kernel], [f"{y}/product"]))
        if bias:
            nodes.append(helper.make_node("Add", [f"{y}/product", *bias], [f"{y}/sum"]))
        nodes.append(helper.make_node("Transpose", nodes[-1].output, [y], perm=[0, 3, 1, 2]))
    graph = model.graph
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, list(weights.values())))
    return model
