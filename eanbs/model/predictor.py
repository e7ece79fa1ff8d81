"""The trained model as it is stored, evaluated and exported."""

from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from eanbs.config import Model
from eanbs.model.linear import NgramModel, VectorModel, case_numbers
from eanbs.model.network import Eanbs, Inputs, Sizes
from eanbs.post import CASES, Modality
from eanbs.verdicts import Policy


class Blueprint(BaseModel):
    model: Model
    networks: list[Sizes]
    modalities: list[Modality]
    """Those that enough training posts had. Another is ignored."""
    policy: Policy


class Predictor(nn.Module):
    """A weighted sum of opinions: the networks' mean logit and, in a blend, each linear model's.

    The weights and the bias depend on which modalities a post has. Fitting them is the calibration.
    """

    weights: Tensor
    bias: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.networks = nn.ModuleList(Eanbs(sizes, blueprint.model, adversary=0) for sizes in blueprint.networks)
        self.features = blueprint.networks[0].features
        self.linear = nn.ModuleList([NgramModel(), VectorModel(self.features)] if blueprint.model.blend else [])
        self.register_buffer("weights", torch.ones(len(CASES), 1 + len(self.linear)) / (1 + len(self.linear)))
        self.register_buffer("bias", torch.zeros(len(CASES)))

    @property
    def policy(self) -> Policy:
        return self.blueprint.policy

    def forward(self, inputs: Inputs) -> Tensor:  # → p_fake (B,)
        unknown = {"text", "image"}.difference(self.blueprint.modalities)
        inputs = inputs | {f"{name}_mask": inputs[f"{name}_mask"] * 0 for name in unknown}
        networks = torch.stack([network(inputs) for network in self.networks]).mean(0)
        opinions = torch.stack([networks, *(model(inputs) for model in self.linear)], 1)
        case = case_numbers(inputs)
        return ((opinions * self.weights[case]).sum(1) + self.bias[case]).sigmoid()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "weights.safetensors").write_bytes(save(self.state_dict()))
        (folder / "blueprint.json").write_text(self.blueprint.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        predictor = cls(Blueprint.model_validate_json((folder / "blueprint.json").read_bytes()))
        predictor.load_state_dict(load_file(folder / "weights.safetensors"))
        return predictor.eval()
