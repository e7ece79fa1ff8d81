"""How like the training posts a post is."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eanbs.model.blocks import unit
from eanbs.model.features import Feature, Inputs, vector_features
from eanbs.post import Modality

MAX_CENTRES = 256


class Centres(nn.Module):
    """The centres of the training posts' vectors for one modality. Each is the mean of many posts, and shows none."""

    centres: Tensor
    cut: Tensor
    deviation: Tensor

    def __init__(self, feature: Feature) -> None:
        super().__init__()
        self.feature = feature
        # Rows that are not needed stay zero. Until the cut is fitted, it lies above any cosine.
        self.register_buffer("centres", torch.zeros(MAX_CENTRES, feature.width))
        self.register_buffer("cut", torch.tensor(2.0))
        self.register_buffer("deviation", torch.tensor(1.0))

    def forward(self, inputs: Inputs) -> Tensor:  # → (B,)
        vectors = unit(self.feature.as_vectors(inputs[self.feature.name]))
        nearest = (vectors @ self.centres.T).amax(1)
        return (nearest - self.cut) / self.deviation


class Familiarity(nn.Module):
    """Gives a post's margin: how far the cosine to its nearest centre lies above the cut, in standard deviations.

    A post is familiar from a margin of 0. Its text decides, and its image only if the model reads no text of it.
    """

    def __init__(self, features: Sequence[Feature], modalities: Sequence[Modality]) -> None:
        super().__init__()
        self.modalities = nn.ModuleDict()
        for modality in modalities:
            main_feature = next(each for each in vector_features(features) if each.modality == modality)
            self.modalities[modality] = Centres(main_feature)

    def forward(self, inputs: Inputs) -> Tensor:  # → (B,)
        margins = {modality: centres(inputs) for modality, centres in self.modalities.items()}
        if len(margins) == 1:
            return next(iter(margins.values()))
        return torch.where(inputs["text_mask"] > 0, margins["text"], margins["image"])
