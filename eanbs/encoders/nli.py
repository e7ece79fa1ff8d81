"""A classifier for natural language inference, which tells whether a post states a claim."""

from torch import Tensor, nn

from eanbs.encoders.loading import load_transformer
from eanbs.encoders.weights import Weights


class EntailmentClassifier(nn.Module):
    """Takes a premise and a hypothesis as one sequence, and gives the logits of entailment, neutral, contradiction."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.model = load_transformer(weights, "AutoModelForSequenceClassification")
        columns = self.model.config.label2id  # type: ignore[union-attr]
        self.order = [columns[name] for name in ("entailment", "neutral", "contradiction")]  # type: ignore[index]

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor]:  # → (B, 3)
        return (self.model(input_ids=input_ids, attention_mask=attention_mask).logits[:, self.order],)
