"""The trained model as it is stored, evaluated and exported."""

from pathlib import Path

from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from eanbs.config import Model
from eanbs.model.network import Eanbs, Inputs, Sizes


class Blueprint(BaseModel):
    sizes: Sizes
    model: Model
    modalities: list[str]
    """Those that the training posts had. Weights for another were never trained, so it is ignored."""


class Predictor(nn.Module):
    def __init__(self, blueprint: Blueprint, network: Eanbs) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.network = network

    def forward(self, inputs: Inputs) -> Tensor:  # → p_fake (B,)
        unknown = {"text", "image"}.difference(self.blueprint.modalities)
        return self.network(inputs | {f"{name}_mask": inputs[f"{name}_mask"] * 0 for name in unknown}).sigmoid()

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "weights.safetensors").write_bytes(save(self.state_dict()))
        (folder / "blueprint.json").write_text(self.blueprint.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        blueprint = Blueprint.model_validate_json((folder / "blueprint.json").read_bytes())
        predictor = cls(blueprint, Eanbs(blueprint.sizes, blueprint.model, adversary=0))
        predictor.load_state_dict(load_file(folder / "weights.safetensors"))
        return predictor.eval()
