"""Linear models that are blended with EANBS. With few labels they are its equal, and their mistakes differ."""

import torch
from torch import Tensor, nn

from eanbs.model.blocks import Standardise, unit
from eanbs.model.network import Inputs, Sizes
from eanbs.preprocessing.ngrams import BUCKETS
from eanbs.verdicts import CASES

MODALITY = {"text_vector": "text", "caption_embedding": "text", "image_embedding": "image", "regions": "image"}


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
        return (unit(self.importance[ids]) * self.coefficients[ids]).sum(1) * inputs["text_mask"]


class VectorModel(nn.Module):
    """Ridge regression on the encoders' vectors, with one set of coefficients for each case."""

    coefficients: Tensor

    def __init__(self, widths: dict[str, int]) -> None:
        super().__init__()
        self.scales = nn.ModuleDict({name: Standardise(width) for name, width in widths.items()})
        self.register_buffer("coefficients", torch.zeros(len(CASES), sum(widths.values())))

    def vectors(self, inputs: Inputs) -> Tensor:  # → (B, the widths' sum), zero where a modality is missing
        parts = []
        for name, scale in self.scales.items():
            vector = inputs[name].float().mean(1) if name == "regions" else inputs[name]
            parts.append(unit(scale(vector)) * inputs[f"{MODALITY[name]}_mask"].unsqueeze(1))
        return torch.cat(parts, 1)

    def forward(self, inputs: Inputs) -> Tensor:  # → (B,)
        return (self.vectors(inputs) * self.coefficients[case_numbers(inputs)]).sum(1)


def linear_models(sizes: Sizes) -> tuple[NgramModel, VectorModel]:
    aligned = dict.fromkeys(("caption_embedding", "image_embedding"), sizes.embedding_width)
    others = aligned if sizes.embedding_width else {"regions": sizes.image_width}
    return NgramModel(), VectorModel({"text_vector": sizes.text_width, **others})


def case_numbers(inputs: Inputs) -> Tensor:  # → (B,), positions in CASES
    text, image = inputs["text_mask"], inputs["image_mask"]
    return (1 - image) + 2 * image * (1 - text)
