"""EANBS above its frozen encoders. Equation numbers are the paper's; docs/method.md gives our reading of them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from eanbs.config import Model
from eanbs.model.blocks import Adversary, SimilarityReasoning, Standardise, TextCnn, Words, unit

Inputs = dict[str, Tensor]
"""`input_ids` and `attention_mask` (B, m), `text_vector` (B, d), `regions` (B, n, channels), and `text_mask` and
`image_mask` (B,), which are 0 where a post lacks that modality. SigLIP 2 adds `caption_embedding` and `image_embedding`
(B, e), and a blend adds `ngram_ids` (B, g)."""


@dataclass(frozen=True)
class Sizes:
    """What the encoders and the training posts decide."""

    vocabulary: int
    known_words: int
    word_width: int
    text_width: int
    image_width: int
    embedding_width: int
    """Of SigLIP 2, or 0."""
    events: int


def agreement(inputs: Inputs) -> Tensor:  # (B,)
    """The cosine of SigLIP 2's two embeddings."""
    return (inputs["caption_embedding"] * inputs["image_embedding"]).sum(1)


def scaled_agreement(inputs: Inputs) -> Tensor:  # (B,)
    """About standard for posts with their own image, and 0 where a modality is missing."""
    return (agreement(inputs) - 0.1) * 20 * inputs["text_mask"] * inputs["image_mask"]


class Classifier(nn.Module):
    """What the training loop fits: a linear layer on a fused vector, with or without an event adversary."""

    dropout: nn.Dropout
    classify: nn.Linear
    adversary: Adversary | None

    def fuse(self, inputs: Inputs) -> Tensor:  # → (B, width)
        raise NotImplementedError

    def forward(self, inputs: Inputs) -> Tensor:  # → the logit of fake (B,)
        return self.classify(self.dropout(self.fuse(inputs))).squeeze(1)

    def losses(self, inputs: Inputs, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        """Training minimises their sum."""
        return self.head_losses(self.fuse(inputs), labels, events)

    def head_losses(self, fused: Tensor, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        """Eq. 27–34."""
        fused = self.dropout(fused)
        label = functional.binary_cross_entropy_with_logits(self.classify(fused).squeeze(1), labels)
        return {"label": label, "event": self.adversary(fused, events)} if self.adversary else {"label": label}


class Eanbs(Classifier):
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
        self.aligned = sizes.embedding_width > 0
        if self.aligned:
            for name in ("caption_embedding", "image_embedding"):
                self.scales[name] = Standardise(sizes.embedding_width)
            self.project_caption = nn.Linear(sizes.embedding_width, joint)
            self.project_image = nn.Linear(sizes.embedding_width, joint)
        self.similarity = SimilarityReasoning(joint, model.similarity_size, model.reasoning_steps)
        self.dropout = nn.Dropout(model.dropout)
        self.classify = nn.Linear(3 * joint + model.similarity_size + self.aligned * (2 * joint + 1), 1)
        self.adversary = Adversary(self.classify.in_features, joint, sizes.events, adversary)

    def fuse(self, inputs: Inputs) -> Tensor:  # → R (B, 3c + q), and 2c + 1 more with SigLIP 2
        mask = inputs["attention_mask"] > 0
        has_text, has_image = (inputs[name].unsqueeze(1) > 0 for name in ("text_mask", "image_mask"))
        t_cnn, words = self.text_cnn(self.words(inputs["input_ids"], mask), mask)  # Eq. 1–3
        t_bert = self.project_text(self._scaled(inputs, "text_vector")).relu()  # Eq. 8–10
        if torch.compiler.is_exporting() or has_image.all():
            v, s_f = self._look(inputs["regions"], words, mask)
        else:  # Posts without an image skip the costliest part.
            rows = has_image[:, 0].nonzero()[:, 0]
            seen = self._look(inputs["regions"][rows], words[rows], mask[rows])
            v, s_f = (each.new_zeros(len(mask), each.shape[1]).index_copy(0, rows, each) for each in seen)
        parts = [t_bert * has_text, t_cnn * has_text, v * has_image, s_f * (has_text & has_image)]
        if self.aligned:
            parts += [
                self.project_caption(self._scaled(inputs, "caption_embedding")).relu() * has_text,
                self.project_image(self._scaled(inputs, "image_embedding")).relu() * has_image,
                scaled_agreement(inputs).unsqueeze(1),
            ]
        return torch.cat(parts, 1)

    def _scaled(self, inputs: Inputs, name: str) -> Tensor:
        return self.scales[name](inputs[name])

    def _look(self, grid: Tensor, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:  # → v (B, c), S_f (B, q)
        regions = self.project_regions(self.scales["regions"](grid.float()))  # Eq. 11–12
        return functional.leaky_relu(regions).mean(1), self.similarity(words, mask, unit(regions))
