"""Write a part of the model as an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from eanbs.bundle import graph_path
from eanbs.encoders.encoder import Encoder
from eanbs.model.features import Inputs, agreement, has_agreement
from eanbs.model.predictor import Predictor

OPSET = 23
"""This is the first opset with a fused Attention operator."""
POOLING_OPSET = 21
"""This is the last opset at which onnxruntime has a CUDA kernel for MaxPool."""
_LARGE = 1024
_SECOND_AXIS = {"input_ids": {1: "tokens"}, "attention_mask": {1: "tokens"}, "ngram_ids": {1: "ngrams"}}


class _Head(nn.Module):
    """Gives the predictor the encoders' calling convention: tensors in the order of their names."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor
        self.inputs = ["input_ids", "attention_mask", "text_mask", "image_mask"]
        self.inputs += ["ngram_ids"] if predictor.linear else []
        self.inputs += [feature.name for feature in predictor.features]
        self.outputs = ["p_fake", *(["agreement"] if has_agreement(predictor.features) else []), "familiar"]
        self.eval()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.inputs, tensors, strict=True))
        outputs = {"p_fake": self.predictor(inputs), "familiar": self.predictor.familiarity(inputs) >= 0}
        if "agreement" in self.outputs:
            outputs["agreement"] = agreement(self.predictor.features, inputs)
        return tuple(outputs[name] for name in self.outputs)


def write_encoder(encoder: Encoder, example: Inputs, folder: Path) -> None:
    row = encoder.row
    _write_graph(
        encoder.network.module, row.preprocessing.input_names, row.outputs, example, graph_path(folder, row.name)
    )


def write_head(predictor: Predictor, example: Inputs, bundle: Path) -> None:
    head = _Head(predictor)
    _write_graph(head, head.inputs, head.outputs, example, graph_path(bundle, "head"))


def _write_graph(module: nn.Module, inputs: Sequence[str], outputs: Sequence[str], example: Inputs, path: Path) -> None:
    """Write a graph that takes any batch size and text length, with its weights in a file of their own."""
    tensors = tuple(example[name] for name in inputs)
    axes = [{0: "batch", **_SECOND_AXIS.get(name, {})} for name in inputs]
    dynamic = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes)
    has_pooling = any(isinstance(each, nn.MaxPool2d) for each in module.modules())
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tensors,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=(dynamic,) if isinstance(module, _Head) else dynamic,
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
