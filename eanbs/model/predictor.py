"""The trained model as it is stored, evaluated and exported."""

from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save
from torch import Tensor, nn

from eanbs.config import Model
from eanbs.model.familiarity import Familiarity
from eanbs.model.features import Feature, Inputs, by_case, text_first
from eanbs.model.network import Eanbs, Sizes
from eanbs.model.ridge import Ridge
from eanbs.post import MODALITIES, Case, Modality
from eanbs.storage.hashing import hash_file


class Stacker(BaseModel):
    """The logit of fake, as a weighted sum of the base models' outputs. Fitting it is the calibration."""

    network: float = 1
    ridge: float = 0
    bias: float = 0


class PredictorConfig(BaseModel):
    """A predictor's configuration: everything but its tensors."""

    model: Model
    networks: list[Sizes]
    modalities: list[Modality]
    """The modalities that enough training posts had. Any other is ignored."""
    image_beside_text: bool
    """If false, an image is used only in a post without a text."""
    stackers: dict[Case, Stacker]
    """One for each case that the model was trained on. The networks alone score any other."""
    cuts: dict[Modality, float]
    """The minimum cosine to the nearest centroid at which a post is familiar (in distribution)."""


class Predictor(nn.Module):
    """Stacks the networks' mean logit with the ridge regression, if there is one."""

    def __init__(
        self, config: PredictorConfig, networks: Sequence[Eanbs], ridge: Ridge | None, familiarity: Familiarity
    ) -> None:
        super().__init__()
        self.config, self.networks, self.ridge = config, nn.ModuleList(networks), ridge
        self.familiarity = familiarity
        self.eval()

    @property
    def features(self) -> list[Feature]:
        """Return the encoder outputs that the predictor needs."""
        in_training = self.config.networks[0].features
        return [each for each in in_training if each.case != "both" or self.config.image_beside_text]

    def forward(self, inputs: Inputs) -> Tensor:  # → p_fake (B,)
        inputs = self._shown(inputs)
        network = torch.stack([member(inputs) for member in self.networks]).mean(0)
        ridge = self.ridge(inputs) if self.ridge else {}
        logits = {
            case: stacker.network * network + stacker.ridge * ridge[case] + stacker.bias
            for case, stacker in self.config.stackers.items()
            if case in ridge
        }
        return by_case(inputs, logits, network).sigmoid()

    def is_familiar(self, inputs: Inputs) -> Tensor:  # → (B,)
        """Tell which posts are in distribution: by their text, or by their image if the model reads no text of them."""
        margins = {name: cosine - self.config.cuts[name] for name, cosine in self.familiarity(inputs).items()}
        if len(margins) == 1:
            return next(iter(margins.values())) >= 0
        return torch.where(inputs["text_mask"] > 0, margins["text"], margins["image"]) >= 0

    def _shown(self, inputs: Inputs) -> Inputs:
        """Mask the modalities that the model does not use, and fill in zeros for a skipped encoder's features."""
        unread = (name for name in MODALITIES if name not in self.config.modalities)
        inputs = inputs | {f"{name}_mask": inputs[f"{name}_mask"] * 0 for name in unread}
        if self.config.image_beside_text:
            return inputs
        zeros = inputs["text_mask"].unsqueeze(1).float() * 0
        skipped = (feature for feature in self.config.networks[0].features if feature.case == "both")
        return text_first(inputs) | {each.name: zeros.expand(-1, each.width) for each in skipped}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "weights.safetensors").write_bytes(save(self.state_dict()))
        (folder / "blueprint.json").write_text(self.config.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Predictor":
        config = PredictorConfig.model_validate_json((folder / "blueprint.json").read_bytes())
        features = config.networks[0].features
        networks = [Eanbs(sizes, config.model, adversary=0) for sizes in config.networks]
        ridge = Ridge(features, list(config.stackers)) if config.model.blend else None
        predictor = cls(config, networks, ridge, Familiarity(features, config.modalities))
        predictor.load_state_dict(load_file(folder / "weights.safetensors"))
        return predictor


def weights_revision(folder: Path) -> str:
    """Return a hash of the weights, which identifies a trained model before it has a bundle id."""
    return hash_file(folder / "weights.safetensors")[:12]
