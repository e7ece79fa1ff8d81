"""Join a bundle's graphs into `model.onnx`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from eanbs_export.encoders.graphs import OPSET


def fuse(parts: Sequence[Path], path: Path) -> None:
    """Join the parts into one graph, where their names match. It points at their weight files, and copies none."""
    models = [onnx.load(part, load_external_data=False) for part in parts]
    opset = min(each.version for model in models for each in model.opset_import if not each.domain)
    graphs = [
        onnx.compose.add_prefix_graph(model.graph, f"{part.stem}/", rename_inputs=False, rename_outputs=False)
        for model, part in zip(models, parts, strict=True)
    ]
    nodes: list[onnx.NodeProto] = []
    for node in (node for graph in graphs for node in graph.node):
        nodes += _spelled_out(node) if node.op_type == "Attention" and opset < OPSET else [node]
    produced = {output.name for graph in graphs for output in graph.output}
    inputs = {each.name: each for graph in graphs for each in graph.input if each.name not in produced}
    weights = [tensor for graph in graphs for tensor in graph.initializer]
    fused = helper.make_graph(nodes, "eanbs", list(inputs.values()), list(graphs[-1].output), weights)
    model = helper.make_model(fused, opset_imports=[helper.make_opsetid("", opset)], ir_version=models[0].ir_version)
    path.write_bytes(model.SerializeToString())


def _spelled_out(attention: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """Write attention in older operators. A graph has one opset, and a part with pooling needs an older one."""
    query, keys, values, mask = [*attention.input, ""][:4]
    result = attention.output[0]
    (scale,) = (each.f for each in attention.attribute if each.name == "scale")

    def constant(name: str, number: float) -> onnx.NodeProto:
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(number, np.float32)))

    turned, factor, products, scores, hidden, shown, weights = (f"{result}/{step}" for step in range(7))
    yield helper.make_node("Transpose", [keys], [turned], perm=[0, 1, 3, 2])
    yield helper.make_node("MatMul", [query, turned], [products])
    yield constant(factor, scale)
    yield helper.make_node("Mul", [products, factor], [scores])
    if mask:
        yield constant(hidden, -1e4)
        yield helper.make_node("Where", [mask, scores, hidden], [shown])
    yield helper.make_node("Softmax", [shown if mask else scores], [weights], axis=-1)
    yield helper.make_node("MatMul", [weights, values], [result])
