"""The image encoder that finds near-duplicate candidates."""

import torch
from torch import Tensor, nn

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class FlipInvariantEmbedding(nn.Module):
    """Computes an embedding that is invariant to horizontal flips, since reposts are often mirrored."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.network = load_transformer(weights)

    def forward(self, pixel_values: Tensor) -> tuple[Tensor]:  # (B, 3, 112, 112) → unit (B, d)
        # One forward pass for both orientations halves the graph's size and its export time.
        both = self.network(pixel_values=torch.cat([pixel_values, pixel_values.flip(3)])).pooler_output  # (2B, d)
        return (nn.functional.normalize(both.unflatten(0, (2, -1)).sum(0), dim=-1),)
