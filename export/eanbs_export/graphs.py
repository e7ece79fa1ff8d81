"""Write each part of the model as an ONNX graph, and compose the fused one."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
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


def write_encoder(encoder: Encoder, example: Inputs, bundle: Path) -> None:
    row = encoder.row
    _write_graph(
        encoder.network.module, row.preprocessing.input_names, row.outputs, example, graph_path(bundle, row.name)
    )


def write_head(predictor: Predictor, example: Inputs, bundle: Path) -> None:
    head = _Head(predictor)
    _write_graph(head, head.inputs, head.outputs, example, graph_path(bundle, "head"))


def _write_graph(module: nn.Module, inputs: Sequence[str], outputs: Sequence[str], example: Inputs, path: Path) -> None:
    """Write a graph that takes any batch size and text length, with its weights in a file of their own."""
    tensors = tuple(example[name] for name in inputs)
    axes = [{0: "batch", **_SECOND_AXIS.get(name, {})} for name in inputs]
    dynamic = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes)
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tensors,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=(dynamic,) if isinstance(module, _Head) else dynamic,
            opset_version=OPSET,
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
    ir.save(model, path, external_data=f"{path.stem}.weights")


def fuse(parts: Sequence[Path], path: Path) -> None:
    """Join the parts into one graph, where their names match. It points at their weight files, and copies none."""
    models = [onnx.load(part, load_external_data=False) for part in parts]
    graphs = [
        onnx.compose.add_prefix_graph(model.graph, f"{part.stem}/", rename_inputs=False, rename_outputs=False)
        for model, part in zip(models, parts, strict=True)
    ]
    produced = {output.name for graph in graphs for output in graph.output}
    inputs = {each.name: each for graph in graphs for each in graph.input if each.name not in produced}
    fused = onnx.helper.make_graph(
        [node for graph in graphs for node in graph.node],
        "eanbs",
        list(inputs.values()),
        list(graphs[-1].output),
        [tensor for graph in graphs for tensor in graph.initializer],
    )
    opsets = {opset.domain: opset for model in models for opset in model.opset_import}
    model = onnx.helper.make_model(fused, opset_imports=list(opsets.values()), ir_version=models[0].ir_version)
    path.write_bytes(model.SerializeToString())
