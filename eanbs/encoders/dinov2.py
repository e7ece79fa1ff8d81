"""The encoder that proposes copies of pictures."""

from torch import Tensor, nn

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class MirrorBlindEmbedding(nn.Module):
    """Gives a picture and its mirror image the same embedding, since reposts are often mirrored."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.network = load_transformer(weights)

    def forward(self, pixel_values: Tensor) -> tuple[Tensor]:  # (B, 3, 112, 112) → unit (B, d)
        plain = self.network(pixel_values=pixel_values).pooler_output
        mirrored = self.network(pixel_values=pixel_values.flip(3)).pooler_output
        return (nn.functional.normalize(plain + mirrored, dim=-1),)
