"""The main text encoder: BERT, or any model of its family."""

from torch import Tensor, nn

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class MeanOfTokens(nn.Module):
    """Gives the mean of the last layer over a text's tokens."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.bert = load_transformer(weights)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:  # (B, m) twice → (B, d)
        states = self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        # The mean is a matrix product, because onnxruntime sums a batch of one in another order than a larger batch.
        weights = attention_mask / attention_mask.sum(1, keepdim=True).clamp(min=1)
        return ((weights.unsqueeze(1).to(states.dtype) @ states).squeeze(1),)

    def word_table(self) -> Tensor:  # → (vocabulary, d)
        table = self.bert.get_input_embeddings()  # type: ignore[operator]
        return table.rows * table.scales
