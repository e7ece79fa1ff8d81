"""The encoders' outputs, as inputs of a head."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from eanbs.post import CASES, Case, Modality

if TYPE_CHECKING:
    from torch import Tensor

Inputs = dict[str, "Tensor"]
"""A batch of posts. Beside every feature, it holds:

- `input_ids` and `attention_mask` (B, m);
- `text_mask` and `image_mask` (B,), which are 0 where a post lacks that modality.
"""

PAPER_FEATURES = ("text_vector", "regions")
"""These are (B, d) and (B, 49, channels), and only a text-only model lacks the second. Any other is a vector."""


@dataclass(frozen=True)
class Feature:
    """One output of a frozen encoder."""

    name: str
    modality: Modality
    width: int
    aligned: bool = False
    """Whether it is a unit vector in the joint text-image embedding space."""

    @property
    def case(self) -> Case:
        """Return the modalities that this feature needs. An aligned text encoder needs a picture too."""
        return "both" if self.aligned and self.modality == "text" else self.modality

    def presence(self, inputs: Inputs) -> Tensor:  # → (B, 1), which is 0 for a post without this feature
        mask = inputs["text_mask"] * inputs["image_mask"] if self.case == "both" else inputs[f"{self.modality}_mask"]
        return mask.unsqueeze(1)

    def as_vectors(self, values: Tensor) -> Tensor:  # (B, d) or (B, 49, d) → (B, d)
        return values.float().mean(1) if self.name == "regions" else values.float()


def has_agreement(features: Sequence[Feature]) -> bool:
    return sum(feature.aligned for feature in features) == 2


def agreement(features: Sequence[Feature], inputs: Inputs) -> Tensor:  # → (B,)
    """Return the cosine of the text and the image, in the space that two aligned features share."""
    text, image = (inputs[feature.name] for feature in features if feature.aligned)
    return (text * image).sum(1)


def standard_agreement(features: Sequence[Feature], inputs: Inputs) -> Tensor:  # → (B, 1), 0 without both
    """Return the agreement, standardised to a mean near 0 and a deviation near 1 for posts with their own image."""
    return ((agreement(features, inputs) - 0.1) * 20 * inputs["text_mask"] * inputs["image_mask"]).unsqueeze(1)


def text_first(inputs: Inputs) -> Inputs:
    """Hide the image of each post that has a text."""
    return inputs | {"image_mask": inputs["image_mask"] * (1 - inputs["text_mask"])}


def by_case(inputs: Inputs, values: Mapping[Case, Tensor], default: Tensor) -> Tensor:  # each (B,) → (B,)
    """Select each post's value by its case (its modalities), or `default` if `values` lacks that case."""
    both, text, image = (values.get(case, default) for case in CASES)
    return both.where(inputs["text_mask"] > 0, image).where(inputs["image_mask"] > 0, text)


def vector_features(features: Sequence[Feature]) -> list[Feature]:
    """Return the pooled embeddings of text and image. The regions count only if the encoder gives no vector."""
    has_image_vector = any(feature.modality == "image" and feature.name != "regions" for feature in features)
    return [feature for feature in features if feature.name != "regions" or not has_image_vector]
