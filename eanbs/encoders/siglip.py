"""SigLIP 2's two towers, which embed an image and a text in one space.

Each ends with one token attending to all the others. That step is written out here, since transformers also computes
what the other tokens would need.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class ImageTower(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        tower: Any = load_transformer(weights, "SiglipVisionModel")
        tower.use_head = False
        self.tower: Any = tower
        self.pool: Any = tower.head
        attention = tower.head.attention
        query, keys, values = attention.in_proj_weight.detach().chunk(3)
        query_bias, _, value_bias = attention.in_proj_bias.detach().chunk(3)
        probe = functional.linear(tower.head.probe.detach().flatten(), query, query_bias)
        heads = attention.num_heads
        # The query is the same for every image, so its product with the keys' weights is taken once, here.
        score = (probe[:, None] * keys).unflatten(0, (heads, -1)).sum(1) * attention.head_dim**-0.5
        self.score = nn.Buffer(score)  # (heads, d)
        self.values = nn.Parameter(values.unflatten(0, (heads, -1)).transpose(1, 2).contiguous())  # (heads, d, d/heads)
        self.value_bias = nn.Parameter(value_bias.clone())

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:  # (B, 3, 224, 224) → (B, 49, d), unit (B, d)
        patches = self.tower(pixel_values=pixel_values).last_hidden_state
        # Each region is the mean of 2 × 2 of the 14 × 14 patches.
        regions = patches.unflatten(1, (7, 2, 7, 2)).mean((2, 4)).flatten(1, 2)
        means = (self.score @ patches.transpose(1, 2)).softmax(-1) @ patches  # (B, heads, d)
        attended = (means.unsqueeze(2) @ self.values).flatten(1).unsqueeze(1) + self.value_bias
        pooled = self.pool.attention.out_proj(attended)
        pooled = pooled + self.pool.mlp(self.pool.layernorm(pooled))
        return regions, functional.normalize(pooled[:, 0].float(), dim=-1)


class TextTower(nn.Module):
    """Embeds a text from its last position. The tower was trained on lower-case texts padded to its full length."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.tower: Any = load_transformer(weights, "SiglipTextModel")

    def forward(self, caption_ids: Tensor) -> tuple[Tensor]:  # (B, 64) → unit (B, d)
        *layers, last = self.tower.encoder.layers
        states = self.tower.embeddings(input_ids=caption_ids)
        for layer in layers:
            states = layer(states, None)
        final = states[:, -1:] + _attend_from_the_end(last.self_attn, last.layer_norm1(states))
        final = final + last.mlp(last.layer_norm2(final))
        return (functional.normalize(self.tower.head(self.tower.final_layer_norm(final[:, 0])).float(), dim=-1),)


def _attend_from_the_end(attention: Any, states: Tensor) -> Tensor:  # (B, m, d) → (B, 1, d)
    projected = attention.q_proj(states[:, -1:]), attention.k_proj(states), attention.v_proj(states)
    query, keys, values = (each.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2) for each in projected)
    weights = (query @ keys.transpose(2, 3) * attention.scale).softmax(-1)
    return attention.out_proj((weights @ values).transpose(1, 2).flatten(2))
