"""SigLIP 2's two towers, which embed an image and a text in one space."""

from torch import Tensor, nn

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class ImageTower(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.tower = load_transformer(weights, "SiglipVisionModel")

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:  # (B, 3, 224, 224) → (B, 49, d), unit (B, d)
        result = self.tower(pixel_values=pixel_values)
        # Each region is the mean of 2 × 2 of the 14 × 14 patches.
        regions = result.last_hidden_state.unflatten(1, (7, 2, 7, 2)).mean((2, 4)).flatten(1, 2)
        return regions, nn.functional.normalize(result.pooler_output, dim=-1)


class TextTower(nn.Module):
    """It was trained on lower-case texts that were padded to its full length, and reads the last position."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.tower = load_transformer(weights, "SiglipTextModel")

    def forward(self, caption_ids: Tensor) -> tuple[Tensor]:  # (B, 64) → unit (B, d)
        return (nn.functional.normalize(self.tower(input_ids=caption_ids).pooler_output, dim=-1),)
