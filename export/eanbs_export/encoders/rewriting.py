"""Edit a graph without loading its weights, so that a variant shares every tensor that it leaves alone."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

from eanbs.runtime import Arrays, Graph

_ALIGNMENT = 4096
"""Lets onnxruntime map a tensor from its file."""


class Rewrite:
    def __init__(self, source: Path) -> None:
        self._folder = source.parent
        self.model = onnx.load(source, load_external_data=False)
        self.graph = self.model.graph
        self.tensors = {tensor.name: tensor for tensor in self.graph.initializer}
        casts = (node for node in self.graph.node if node.op_type == "Cast" and node.input[0] in self.tensors)
        self.widened = {node.output[0]: node.input[0] for node in casts if node.input[0].endswith("/stored")}
        """Maps each weight that the graph casts up from fp16 to the name of its stored tensor."""
        self._new: dict[str, NDArray[Any]] = {}
        self._nodes: list[onnx.NodeProto] = []

    def rank(self, name: str) -> int | None:
        """Return a weight's rank, or None if `name` is not a weight."""
        tensor = self.tensors.get(self.widened.get(name, name))
        return None if tensor is None else len(tensor.dims)

    def read(self, name: str) -> NDArray[Any]:
        if name in self.widened:
            return self.read(self.widened[name]).astype(np.float32)
        tensor = onnx.TensorProto()
        tensor.CopyFrom(self.tensors[name])  # Reading loads the data in place; the original must stay external.
        return numpy_helper.to_array(tensor, str(self._folder))

    def constant(self, name: str, value: NDArray[Any]) -> str:
        self._new[name] = value
        return name

    def keep(self, node: onnx.NodeProto) -> None:
        self._nodes.append(node)

    def add(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self._nodes.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def save(self, path: Path) -> None:
        """Save the kept and added nodes in order, pruning those that no output depends on."""
        used = {output.name for output in self.graph.output}
        nodes: list[onnx.NodeProto] = []
        for node in reversed(self._nodes):
            if used.intersection(node.output) - self._new.keys():
                used.update(node.input)
                nodes.insert(0, node)
        tensors = [tensor for name, tensor in self.tensors.items() if name in used and name not in self._new]
        weights = path.with_suffix(".weights")
        with weights.open("wb") as file:
            for name, value in filter(lambda item: item[0] in used, self._new.items()):
                tensors.append(tensor := numpy_helper.from_array(np.asarray(value), name))
                if value.nbytes >= _ALIGNMENT:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    external_data_helper.set_external_data(tensor, weights.name, file.tell(), value.nbytes)
                    file.write(tensor.raw_data)
                    tensor.ClearField("raw_data")
        if not weights.stat().st_size:
            weights.unlink()
        graph = onnx.helper.make_graph(nodes, self.graph.name, self.graph.input, self.graph.output, tensors)
        opsets = {opset.domain: opset.version for opset in self.model.opset_import}
        opsets |= {node.domain: 1 for node in nodes if node.domain}
        imports = [onnx.helper.make_opsetid(*opset) for opset in opsets.items()]
        model = onnx.helper.make_model(graph, opset_imports=imports, ir_version=self.model.ir_version)
        path.write_bytes(model.SerializeToString())


def activations(source: Path, names: Sequence[str], samples: Sequence[Arrays]) -> Iterator[Arrays]:
    """Yield the named intermediate activations for each sample."""
    rewrite = Rewrite(source)
    for node in rewrite.graph.node:
        rewrite.keep(node)
    outputs = {output.name for output in rewrite.graph.output}
    rewrite.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names if name not in outputs)
    probed = source.with_suffix(".probed.onnx")
    rewrite.save(probed)
    graph = Graph(probed, "cpu")
    probed.unlink()
    for sample in samples:
        results = graph.run(sample)
        yield {name: results[name] for name in names}
