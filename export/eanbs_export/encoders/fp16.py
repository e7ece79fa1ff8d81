"""fp16 encoders, for CUDA. Their inputs and outputs stay fp32."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from eanbs.runtime import Arrays
from eanbs_export.encoders.rewriting import Rewrite, activations

_HEADROOM = 2
"""A safety factor, since a post's activations may exceed the samples'."""
_GROWING = ("MatMul", "Gemm", "Conv", "Add")
"""These operators make a network's largest activations."""


def fits_fp16(source: Path, samples: Sequence[Arrays]) -> bool:
    """Tell from a graph's fp32 activations whether they fit fp16. An fp16 run on a CPU would never overflow."""
    names = [node.output[0] for node in Rewrite(source).graph.node if node.op_type in _GROWING]
    largest = max(np.abs(each).max() for tensors in activations(source, names, samples) for each in tensors.values())
    return bool(_HEADROOM * largest <= np.finfo(np.float16).max)


def write_fp16(source: Path, path: Path) -> None:
    rewrite = Rewrite(source)
    for name, tensor in rewrite.tensors.items():
        if tensor.data_type == TensorProto.FLOAT:
            rewrite.constant(name, _half(rewrite.read(name)))
    # The large weights are stored in half precision, and are used as they are.
    renamed = rewrite.widened | {each.name: f"{each.name}/fp16" for each in rewrite.graph.output}
    for each in rewrite.graph.input:
        if each.type.tensor_type.elem_type == TensorProto.FLOAT:
            renamed[each.name] = rewrite.add("Cast", [each.name], f"{each.name}/fp16", to=TensorProto.FLOAT16)

    for node in rewrite.graph.node:
        if node.output[0] in rewrite.widened:
            continue
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
            elif attribute.t.data_type == TensorProto.FLOAT:
                attribute.t.CopyFrom(numpy_helper.from_array(_half(numpy_helper.to_array(attribute.t))))
        rewrite.keep(node)
    for each in rewrite.graph.output:
        rewrite.add("Cast", [renamed[each.name]], each.name, to=TensorProto.FLOAT)
    rewrite.save(path)


def _half(values: NDArray[Any]) -> NDArray[np.float16]:
    """Convert to fp16, and clip. A mask's "minus infinity" is fp32's lowest number, and must become fp16's."""
    limit = np.finfo(np.float16).max
    return np.clip(values, -limit, limit).astype(np.float16)
