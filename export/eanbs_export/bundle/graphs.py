"""Write the bundle's own graphs: the trained head, and `model.onnx`, which fuses it with the encoders."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from eanbs.model.features import Inputs, agreement, has_agreement
from eanbs.model.predictor import Predictor
from eanbs.runtime import Precision, graph_path
from eanbs_export.encoders.graphs import OPSET, write_graph


class _Head(nn.Module):
    """Wraps the predictor in the encoders' calling convention: positional tensors in the order of their names."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor
        self.inputs = ["input_ids", "attention_mask", "text_mask", "image_mask"]
        self.inputs += [feature.name for feature in predictor.features]
        self.outputs = ["p_fake", *(["agreement"] if has_agreement(predictor.features) else []), "familiar"]
        self.eval()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        outputs = {"p_fake": self.predictor(inputs), "familiar": self.predictor.is_familiar(inputs)}
        if "agreement" in self.outputs:
            outputs["agreement"] = agreement(self.predictor.features, inputs)
        return tuple(outputs[name] for name in self.outputs)


def write_head(predictor: Predictor, example: Inputs, bundle: Path) -> None:
    head = _Head(predictor)
    write_graph(
        head,
        {name: example[name] for name in head.inputs},
        head.outputs,
        graph_path(bundle, "head"),
        is_traced=True,
    )


def write_fused(bundle: Path, encoders: Collection[str], precision: Precision) -> None:
    """Write the whole model at one precision. A part that has no graph for it joins at fp32, as in `Detector`."""
    lower = {name: graph_path(bundle, name, precision) for name in (*encoders, "head")}
    parts = [path if path.exists() else graph_path(bundle, name) for name, path in lower.items()]
    _fuse(parts, graph_path(bundle, "model", precision))


def _fuse(parts: Sequence[Path], path: Path) -> None:
    """Join the parts into one graph, where their names match. It points at their weight files, and copies none."""
    models = [onnx.load(part, load_external_data=False) for part in parts]
    imports = sorted(((opset.domain, opset.version) for model in models for opset in model.opset_import), reverse=True)
    opsets = dict(imports)  # Each domain gets its lowest version.
    graphs = [
        onnx.compose.add_prefix_graph(model.graph, f"{part.stem}/", rename_inputs=False, rename_outputs=False)
        for model, part in zip(models, parts, strict=True)
    ]
    nodes: list[onnx.NodeProto] = []
    for graph, part in zip(graphs, parts, strict=True):
        dtype = np.float16 if ".fp16." in part.name else np.float32
        for node in graph.node:
            nodes += _decomposed(node, dtype) if node.op_type == "Attention" and opsets[""] < OPSET else [node]
    produced = {output.name for graph in graphs for output in graph.output}
    inputs = {each.name: each for graph in graphs for each in graph.input if each.name not in produced}
    weights = [tensor for graph in graphs for tensor in graph.initializer]
    fused = helper.make_graph(nodes, "eanbs", list(inputs.values()), list(graphs[-1].output), weights)
    imported = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    model = helper.make_model(fused, opset_imports=imported, ir_version=models[0].ir_version)
    path.write_bytes(model.SerializeToString())


def _decomposed(attention: onnx.NodeProto, dtype: type) -> Iterator[onnx.NodeProto]:
    """Decompose an Attention node into older operators. A graph has one opset, and pooling needs an older one."""
    query, keys, values, mask = [*attention.input, ""][:4]
    result = attention.output[0]
    (scale,) = (each.f for each in attention.attribute if each.name == "scale")

    def constant(name: str, number: float) -> onnx.NodeProto:
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(number, dtype)))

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
