"""Write a part of the model as an ONNX graph."""

import inspect
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

OPSET = 23
"""This is the first opset with a fused Attention operator."""
POOLING_OPSET = 21
"""This is the last opset at which onnxruntime has a CUDA kernel for MaxPool."""
_LARGE = 1024
_SECOND_AXIS = {"input_ids": {1: "tokens"}, "attention_mask": {1: "tokens"}}


def write_graph(module: nn.Module, example: dict[str, Tensor], outputs: Sequence[str], path: Path) -> None:
    """Write a graph that takes any batch size and text length, with its weights in a file of their own."""
    inputs = list(example)
    tensors = tuple(example.values())
    axes = [{0: "batch", **_SECOND_AXIS.get(name, {})} for name in inputs]
    dynamic = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes)
    takes_any_number = inspect.getfullargspec(module.forward).varargs
    has_pooling = any(isinstance(each, nn.MaxPool2d) for each in module.modules())
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tensors,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=(dynamic,) if takes_any_number else dynamic,
            opset_version=POOLING_OPSET if has_pooling else OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model
    for value, names in zip(
        [*model.graph.inputs, *model.graph.outputs], [*axes, *[{0: "batch"}] * len(outputs)], strict=True
    ):
        assert value.shape is not None
        value.shape = ir.Shape([names.get(axis, size) for axis, size in enumerate(value.shape)])
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    ClearMetadataAndDocStringPass()(model)
    _store_in_half_precision(model.graph)
    ir.save(model, path, external_data=f"{path.stem}.weights")


def _store_in_half_precision(graph: ir.Graph) -> None:
    """Halve each large weight that loses nothing by it. The graph widens it again, which a runtime does as it loads."""
    for name, value in list(graph.initializers.items()):
        if value.const_value is None or value.dtype != ir.DataType.FLOAT or value.const_value.size < _LARGE:
            continue
        wide = torch.tensor(value.const_value.numpy())
        if not torch.equal(narrow := wide.half(), wide):
            continue
        stored = ir.val(f"{name}/stored", const_value=ir.tensor(narrow.numpy()))
        cast = ir.node("Cast", [stored], {"to": ir.DataType.FLOAT})
        graph.insert_before(graph[0], cast)
        value.replace_all_uses_with(cast.outputs[0])
        del graph.initializers[name]
        graph.register_initializer(stored)
        cast.outputs[0].name = name
