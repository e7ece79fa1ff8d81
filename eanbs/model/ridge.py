"""The ridge regression that is stacked with the networks. It reads several blocks of features, each of unit length."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from eanbs.model.blocks import Standardise, look_up, unit
from eanbs.model.features import Feature, Inputs, has_agreement, standard_agreement, vector_features

BUCKETS = 2**19 - 1
"""N-grams are hashed modulo this prime."""
_MULTIPLIER = 1_000_003


def token_ngrams(inputs: Inputs) -> tuple[Tensor, Tensor]:  # → (B, 2m) twice
    """Return the hash bucket and the weight of each token unigram and bigram.

    The weights of a bucket's occurrences sum to 1, which makes the term frequency binary. Padding has a weight of 0.
    """
    ids, mask = inputs["input_ids"], inputs["attention_mask"] * inputs["text_mask"].unsqueeze(1)
    previous = torch.cat([ids[:, :1], ids[:, :-1]], 1)
    codes = torch.cat([ids, (previous + 1) * _MULTIPLIER + ids], 1)
    # Not `%`, whose CUDA kernel reads its divisor back from the device as it loads.
    buckets = codes - codes.div(BUCKETS, rounding_mode="trunc") * BUCKETS
    present = torch.cat([mask, mask], 1).float()
    is_same = (buckets.unsqueeze(2) == buckets.unsqueeze(1)).float()
    occurrences = (is_same @ present.unsqueeze(2)).squeeze(2)
    return buckets, present / occurrences.clamp(min=1)


class DenseBlocks(nn.Module):
    """Gives the dense blocks: each encoder's vector, standardised, and the agreement of text and image."""

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        self.features = vector_features(features)
        self.scales = nn.ModuleDict({feature.name: Standardise(feature.width) for feature in self.features})
        self.widths = {feature.name: feature.width for feature in self.features}
        if has_agreement(features):
            self.widths["agreement"] = 1

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:  # → each (B, its width), zero where a post lacks it
        blocks = {}
        for feature in self.features:
            standardised = self.scales[feature.name](feature.as_vectors(inputs[feature.name]))
            blocks[feature.name] = unit(standardised) * feature.presence(inputs)
        if "agreement" in self.widths:
            blocks["agreement"] = standard_agreement(self.features, inputs)
        return blocks


class Ridge(nn.Module):
    """A linear function of the dense blocks and the token n-grams, plus a quadratic form of the text vector.

    The quadratic form captures interactions between topics. It is a polynomial kernel in primal form, so that a bundle
    needs no training post. Each case has its own coefficients.
    """

    idf: Tensor

    def __init__(self, features: Sequence[Feature], cases: Sequence[str]) -> None:
        super().__init__()
        self.vectors = DenseBlocks(features)
        self.register_buffer("idf", torch.zeros(BUCKETS))
        self.coefficients: Any = nn.ModuleDict({case: self._zeros(case) for case in cases}).requires_grad_(False)

    def _zeros(self, case: str) -> nn.ParameterDict:
        unread = {feature.name for feature in self.vectors.features if case not in ("both", feature.case)}
        unread |= {"agreement"} if case != "both" else set()
        shapes: dict[str, tuple[int, ...]] = {
            name: (width,) for name, width in self.vectors.widths.items() if name not in unread
        }
        if "text_vector" in shapes:
            shapes |= {"quadratic": shapes["text_vector"] * 2, "ngrams": (BUCKETS,)}
        return nn.ParameterDict({name: torch.zeros(shape) for name, shape in shapes.items()})

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:  # → (B,) for each case
        blocks = self.vectors(inputs)
        buckets, shares = token_ngrams(inputs)
        idf = look_up(self.idf, buckets)
        ngrams = idf * shares / (idf.square() * shares).sum(1, keepdim=True).clamp(min=1e-6).sqrt()

        def term(name: str, coefficients: Tensor) -> Tensor:  # → (B,)
            if name == "ngrams":
                return (ngrams * look_up(coefficients, buckets)).sum(1)
            if name == "quadratic":
                return (blocks["text_vector"] @ coefficients * blocks["text_vector"]).sum(1)
            return (blocks[name] * coefficients).sum(1)

        return {
            case: torch.stack([term(*each) for each in own.items()]).sum(0) for case, own in self.coefficients.items()
        }
