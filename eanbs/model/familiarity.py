"""Out-of-distribution detection: how similar a post is to the training posts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eanbs.model.blocks import unit
from eanbs.model.features import Feature, Inputs, vector_features
from eanbs.post import Modality

MAX_CENTRES = 256


class Familiarity(nn.Module):
    """Returns the cosine to the nearest training centroid. A centroid averages many posts, so it reveals none."""

    def __init__(self, features: Sequence[Feature], modalities: Sequence[Modality]) -> None:
        super().__init__()
        vectors = vector_features(features)
        self.features = {name: next(feature for feature in vectors if feature.case == name) for name in modalities}
        # Unused rows stay zero.
        zeros = {name: torch.zeros(MAX_CENTRES, feature.width) for name, feature in self.features.items()}
        self.centres = nn.ParameterDict(zeros).requires_grad_(False)

    def forward(self, inputs: Inputs) -> dict[Modality, Tensor]:  # → (B,) for each modality
        return {
            name: (unit(feature.as_vectors(inputs[feature.name])) @ self.centres[name].T).amax(1)
            for name, feature in self.features.items()
        }
