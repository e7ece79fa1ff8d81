"""Write a part of the model as an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

OPSET = 23
"""This is the first opset with a fused Attention operator."""
POOLING_OPSET = 21
"""This is the last opset at which onnxruntime has a CUDA kernel for MaxPool."""
_TRACED_OPSET = 20
_LARGE = 1024
_SECOND_AXIS = {"input_ids": {1: "tokens"}, "attention_mask": {1: "tokens"}}

Axes = dict[int, str]


def write_graph(
    module: nn.Module, example: dict[str, Tensor], outputs: Sequence[str], path: Path, is_traced: bool = False
) -> None:
    """Write a graph that takes any batch size and text length, with its weights in a file of their own."""
    axes = [{0: "batch", **_SECOND_AXIS.get(name, {})} for name in example]
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        model = (_traced if is_traced else _exported)(module, example, outputs, axes)
    for value, names in zip(
        [*model.graph.inputs, *model.graph.outputs], [*axes, *[{0: "batch"}] * len(outputs)], strict=True
    ):
        assert value.shape is not None
        value.shape = ir.Shape([names.get(axis, size) for axis, size in enumerate(value.shape)])
    # The exporter's metadata holds stack traces, with paths from the training machine.
    ClearMetadataAndDocStringPass()(model)
    _store_in_half_precision(model.graph)
    ir.save(model, path, external_data=f"{path.stem}.weights")


def _exported(module: nn.Module, example: dict[str, Tensor], outputs: Sequence[str], axes: list[Axes]) -> ir.Model:
    has_pooling = any(isinstance(each, nn.MaxPool2d) for each in module.modules())
    program = torch.onnx.export(
        module,
        tuple(example.values()),
        input_names=list(example),
        output_names=list(outputs),
        dynamic_shapes=tuple(dict.fromkeys(of_input, torch.export.Dim.DYNAMIC) for of_input in axes),
        opset_version=POOLING_OPSET if has_pooling else OPSET,
        verbose=False,
    )
    assert program is not None
    return program.model


def _traced(module: nn.Module, example: dict[str, Tensor], outputs: Sequence[str], axes: list[Axes]) -> ir.Model:
    """Export by TorchScript tracing, which is several times as fast, but makes an encoder's graph a fifth slower."""
    file: Any = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(example.values()),
        file,
        input_names=list(example),
        output_names=list(outputs),
        dynamic_axes=dict(zip(example, axes, strict=True)),
        opset_version=_TRACED_OPSET,
        dynamo=False,
    )
    model = onnx.version_converter.convert_version(onnx.load_from_string(file.getvalue()), OPSET)
    model.ir_version = 10
    return ir.from_proto(model)


def _store_in_half_precision(graph: ir.Graph) -> None:
    """Store each large weight in fp16 where that is lossless, with a Cast to fp32 that a runtime folds as it loads."""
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
