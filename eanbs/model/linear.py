"""Linear models that are blended with EANBS. With few labels they are its equal, and their mistakes differ."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from eanbs.model.blocks import Standardise, look_up, unit
from eanbs.model.features import Feature, Inputs, vector_features
from eanbs.post import CASES
from eanbs.preprocessing.ngrams import BUCKETS


class NgramModel(nn.Module):
    """Logistic regression on the presence of character n-grams, weighted and scaled to unit length."""

    importance: Tensor
    coefficients: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("importance", torch.zeros(BUCKETS))
        self.register_buffer("coefficients", torch.zeros(BUCKETS))

    def forward(self, inputs: Inputs) -> Tensor:  # → (B,)
        ids = inputs["ngram_ids"]
        return (unit(look_up(self.importance, ids)) * look_up(self.coefficients, ids)).sum(1) * inputs["text_mask"]


class VectorModel(nn.Module):
    """Ridge regression on the encoders' vectors, with one set of coefficients for each case."""

    coefficients: Tensor

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        self.features = vector_features(features)
        self.scales = nn.ModuleDict({feature.name: Standardise(feature.width) for feature in self.features})
        self.register_buffer("coefficients", torch.zeros(len(CASES), sum(feature.width for feature in self.features)))

    def vectors(self, inputs: Inputs) -> Tensor:  # → (B, the widths' sum), zero where a modality is missing
        parts = []
        for feature in self.features:
            vector = feature.as_vectors(inputs[feature.name])
            parts.append(unit(self.scales[feature.name](vector)) * feature.presence(inputs))
        return torch.cat(parts, 1)

    def forward(self, inputs: Inputs) -> Tensor:  # → (B,)
        return (self.vectors(inputs) * look_up(self.coefficients, case_numbers(inputs))).sum(1)


def case_numbers(inputs: Inputs) -> Tensor:  # → (B,), positions in CASES
    has_text, has_image = inputs["text_mask"], inputs["image_mask"]
    text_alone = 1 - has_image
    image_alone = has_image * (1 - has_text)
    return CASES.index("text") * text_alone + CASES.index("image") * image_alone
