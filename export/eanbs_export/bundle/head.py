"""Write the trained part of the model as a graph."""

from pathlib import Path

from torch import Tensor, nn

from eanbs.model.features import Inputs, agreement, has_agreement
from eanbs.model.predictor import Predictor
from eanbs.runtime import graph_path
from eanbs_export.encoders.graphs import write_graph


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
