"""The main text encoder: BERT, or any model of its family."""

import torch
from torch import Tensor, nn

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class MeanPooling(nn.Module):
    """Mean-pools the last layer over a text's tokens, and likewise three middle layers, which it concatenates.

    A sentence encoder's last layer keeps a text's topic and drops its style, which the middle layers still have.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.bert = load_transformer(weights)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:  # → (B, d), (B, 3d)
        states = self.bert(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True).hidden_states
        depth = len(states) - 1
        # The mean is a matrix product, because onnxruntime sums a batch of one in another order than a larger batch.
        weights = (attention_mask / attention_mask.sum(1, keepdim=True).clamp(min=1)).unsqueeze(1).to(states[0].dtype)
        *middle, last = ((weights @ states[depth * sixths // 6]).squeeze(1) for sixths in (3, 4, 5, 6))
        return last, torch.cat(middle, 1)

    def word_table(self) -> Tensor:  # → (vocabulary, d)
        table = self.bert.get_input_embeddings()  # type: ignore[operator]
        return table.rows * table.scales
