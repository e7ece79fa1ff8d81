"""EANBS above its frozen encoders. Equation numbers are the paper's; docs/method.md gives our reading of them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from eanbs.config import Model
from eanbs.model.blocks import Adversary, SimilarityReasoning, Standardise, TextCnn, Words, unit

Inputs = dict[str, Tensor]
"""`input_ids` and `attention_mask` (B, m), `text_vector` (B, d), `regions` (B, n, channels), and `text_mask` and
`image_mask` (B,), which are 0 where a post lacks that modality."""


@dataclass(frozen=True)
class Sizes:
    """What the encoders and the training posts decide."""

    vocabulary: int
    known_words: int
    word_width: int
    text_width: int
    image_width: int
    events: int


class Eanbs(nn.Module):
    def __init__(self, sizes: Sizes, model: Model, adversary: float) -> None:
        super().__init__()
        joint = model.joint_size
        self.words = Words(sizes.vocabulary, sizes.known_words, sizes.word_width)
        self.text_cnn = TextCnn(sizes.word_width, model.filters, joint)
        self.scales = nn.ModuleDict(
            {"text_vector": Standardise(sizes.text_width), "regions": Standardise(sizes.image_width)}
        )
        self.project_text = nn.Linear(sizes.text_width, joint)
        self.project_regions = nn.Linear(sizes.image_width, joint)
        self.similarity = SimilarityReasoning(joint, model.similarity_size, model.reasoning_steps)
        self.dropout = nn.Dropout(model.dropout)
        self.classify = nn.Linear(3 * joint + model.similarity_size, 1)
        self.adversary = Adversary(self.classify.in_features, joint, sizes.events, adversary)

    def fuse(self, inputs: Inputs) -> Tensor:  # → R (B, 3c + q)
        mask = inputs["attention_mask"] > 0
        has_text, has_image = (inputs[name].unsqueeze(1) > 0 for name in ("text_mask", "image_mask"))
        t_cnn, words = self.text_cnn(self.words(inputs["input_ids"], mask), mask)  # Eq. 1–3
        t_bert = self.project_text(self.scales["text_vector"](inputs["text_vector"])).relu()  # Eq. 8–10
        regions = self.project_regions(self.scales["regions"](inputs["regions"]))  # Eq. 11–12
        v = functional.leaky_relu(regions).mean(1)
        s_f = self.similarity(words, mask, unit(regions))
        return torch.cat([t_bert * has_text, t_cnn * has_text, v * has_image, s_f * (has_text & has_image)], 1)

    def forward(self, inputs: Inputs) -> Tensor:  # → the logit of fake (B,)
        return self.classify(self.dropout(self.fuse(inputs))).squeeze(1)

    def losses(self, inputs: Inputs, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        """Eq. 27–34. Training minimises their sum."""
        fused = self.dropout(self.fuse(inputs))
        return {
            "label": functional.binary_cross_entropy_with_logits(self.classify(fused).squeeze(1), labels),
            "event": self.adversary(fused, events),
        }
