"""The trained model as it is stored, evaluated and exported."""

from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from eanbs.config import Model
from eanbs.hashing import hash_file
from eanbs.model.blocks import look_up
from eanbs.model.familiarity import Familiarity
from eanbs.model.features import text_first
from eanbs.model.linear import NgramModel, VectorModel, case_numbers
from eanbs.model.network import Eanbs, Inputs, Sizes
from eanbs.post import CASES, Modality
from eanbs.verdicts import Policy

_STEEPNESS = 3.0


class Blueprint(BaseModel):
    model: Model
    networks: list[Sizes]
    modalities: list[Modality]
    """Those that enough training posts had. Another is ignored."""
    image_beside_text: bool = True
    """Otherwise an image is read only in a post without a text."""
    policy: Policy


class Predictor(nn.Module):
    """A weighted sum of opinions: the networks' mean logit and, in a blend, each linear model's.

    There are two sets of weights, one for a familiar story and one for a new story, and a post moves from the first to
    the second as it gets less familiar. Both depend on the post's case. Fitting them is the calibration.
    """

    weights: Tensor
    bias: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.networks = nn.ModuleList(Eanbs(sizes, blueprint.model, adversary=0) for sizes in blueprint.networks)
        self.features = blueprint.networks[0].features
        self.familiarity = Familiarity(self.features, blueprint.modalities)
        self.linear = nn.ModuleList()
        if blueprint.model.blend:
            # The second ridge regression is the one for a new story.
            self.linear.extend([NgramModel(), VectorModel(self.features), VectorModel(self.features)])
        opinions = 1 + len(self.linear)
        self.register_buffer("weights", torch.full((len(CASES), 2, opinions), 1 / opinions))
        self.register_buffer("bias", torch.zeros(len(CASES), 2))

    @property
    def policy(self) -> Policy:
        return self.blueprint.policy

    def forward(self, inputs: Inputs) -> Tensor:  # → p_fake (B,)
        unknown = {"text", "image"}.difference(self.blueprint.modalities)
        inputs = inputs | {f"{name}_mask": inputs[f"{name}_mask"] * 0 for name in unknown}
        if not self.blueprint.image_beside_text:
            inputs = text_first(inputs)
        networks = torch.stack([network(inputs) for network in self.networks]).mean(0)
        opinions = torch.stack([networks, *(model(inputs) for model in self.linear)], 1)
        return self.combine(opinions, self.familiarity(inputs), case_numbers(inputs))

    def combine(self, opinions: Tensor, margin: Tensor, case: Tensor) -> Tensor:  # (B, k), (B,), (B,) → p_fake (B,)
        logits = (opinions.unsqueeze(1) * look_up(self.weights, case)).sum(2) + look_up(self.bias, case)
        # The change is gradual, so that one word more or less cannot make a score jump.
        familiar = (_STEEPNESS * margin).sigmoid()
        return (familiar * logits[:, 0] + (1 - familiar) * logits[:, 1]).sigmoid()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "weights.safetensors").write_bytes(save(self.state_dict()))
        (folder / "blueprint.json").write_text(self.blueprint.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        predictor = cls(Blueprint.model_validate_json((folder / "blueprint.json").read_bytes()))
        predictor.load_state_dict(load_file(folder / "weights.safetensors"))
        return predictor.eval()


def weights_revision(folder: Path) -> str:
    """Name a trained model before it has a bundle, and so an id."""
    return hash_file(folder / "weights.safetensors")[:12]
