"""EANBS above its frozen encoders. Equation numbers are the paper's; docs/method.md gives our reading of them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from eanbs.config import Model
from eanbs.model.blocks import Adversary, SimilarityReasoning, Standardise, TextCnn, Words, unit
from eanbs.model.features import PAPER_FEATURES, Feature, Inputs, has_agreement, standard_agreement


@dataclass(frozen=True)
class Sizes:
    """The dimensions of a network that depend on the encoders and the training posts."""

    vocabulary: int
    known_words: int
    word_width: int
    features: tuple[Feature, ...]
    events: int

    @property
    def text_width(self) -> int:
        return self._width_of("text_vector")

    @property
    def image_width(self) -> int:
        return self._width_of("regions")

    def _width_of(self, name: str) -> int:
        return next(feature.width for feature in self.features if feature.name == name)


class Classifier(nn.Module):
    """The base class for the training loop: a linear layer on a fused vector, with an optional event adversary."""

    dropout: nn.Dropout
    classify: nn.Linear
    adversary: Adversary | None

    def fuse(self, inputs: Inputs) -> Tensor:  # → (B, width)
        raise NotImplementedError

    def forward(self, inputs: Inputs) -> Tensor:  # → the logit of fake (B,)
        return self.classify(self.dropout(self.fuse(inputs))).squeeze(1)

    def losses(self, inputs: Inputs, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        """Return the loss terms by name. Training minimises their sum."""
        return self.head_losses(self.fuse(inputs), labels, events)

    def head_losses(self, fused: Tensor, labels: Tensor, events: Tensor) -> dict[str, Tensor]:
        """Return the classification loss, and the adversary's if there is one (Eq. 27–34)."""
        fused = self.dropout(fused)
        label = functional.binary_cross_entropy_with_logits(self.classify(fused).squeeze(1), labels)
        return {"label": label, "event": self.adversary(fused, events)} if self.adversary else {"label": label}


class Eanbs(Classifier):
    """The paper's network. Any feature beyond the paper's two is projected, and joins the fused vector."""

    def __init__(self, sizes: Sizes, model: Model, adversary: float) -> None:
        super().__init__()
        joint = model.joint_size
        self.extras = [feature for feature in sizes.features if feature.name not in PAPER_FEATURES]
        self.words = Words(sizes.vocabulary, sizes.known_words, sizes.word_width)
        self.text_cnn = TextCnn(sizes.word_width, model.filters, joint)
        self.scales = nn.ModuleDict({feature.name: Standardise(feature.width) for feature in sizes.features})
        self.project_text = nn.Linear(sizes.text_width, joint)
        self.reads_images = "regions" in self.scales
        if self.reads_images:
            self.project_regions = nn.Linear(sizes.image_width, joint)
        self.project_extras = nn.ModuleDict({feature.name: nn.Linear(feature.width, joint) for feature in self.extras})
        if self.reads_images:
            self.similarity = SimilarityReasoning(joint, model.similarity_size, model.reasoning_steps)
        self.dropout = nn.Dropout(model.dropout)
        image_width = joint + model.similarity_size if self.reads_images else 0
        fused_width = (2 + len(self.extras)) * joint + image_width + has_agreement(self.extras)
        self.classify = nn.Linear(fused_width, 1)
        self.adversary = Adversary(fused_width, joint, sizes.events, adversary)

    def fuse(self, inputs: Inputs) -> Tensor:  # → R (B, 3c + q), then c for each extra feature and 1 for agreement
        if torch.jit.is_tracing() or not inputs["attention_mask"].is_cpu:
            return self._fuse(inputs)
        # Bucket by length, so that on a CPU one long text does not pad all the others. The result is the same.
        groups = _short_and_long(inputs["attention_mask"])
        fused = torch.cat([self._fuse(_take(inputs, rows)) for rows in groups])
        return fused[torch.cat(groups).argsort()]

    def _fuse(self, inputs: Inputs) -> Tensor:
        mask = inputs["attention_mask"] > 0
        has_text = inputs["text_mask"].unsqueeze(1) > 0
        t_cnn, words = self.text_cnn(self.words(inputs["input_ids"], mask), mask)  # Eq. 1–3
        t_bert = self.project_text(self._standardised(inputs, "text_vector")).relu()  # Eq. 8–10
        parts = [t_bert * has_text, t_cnn * has_text]
        if self.reads_images:
            has_image = inputs["image_mask"].unsqueeze(1) > 0
            v, s_f = self._read_images(inputs["regions"], has_image, words, mask)
            parts += [v * has_image, s_f * (has_text & has_image)]
        for feature in self.extras:
            projected = self.project_extras[feature.name](self._standardised(inputs, feature.name)).relu()
            parts.append(projected * feature.presence(inputs))
        if has_agreement(self.extras):
            parts.append(standard_agreement(self.extras, inputs))
        return torch.cat(parts, 1)

    def _read_images(self, grid: Tensor, has_image: Tensor, words: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """Run the costly image branch. Except when tracing, posts without an image skip it and get zeros."""
        if torch.jit.is_tracing() or has_image.all():
            return self._read_image(grid, words, mask)
        rows = has_image[:, 0].nonzero()[:, 0]
        results = self._read_image(grid[rows], words[rows], mask[rows])
        return tuple(result.new_zeros(len(mask), result.shape[1]).index_copy(0, rows, result) for result in results)

    def _standardised(self, inputs: Inputs, name: str) -> Tensor:
        return self.scales[name](inputs[name])

    def _read_image(self, grid: Tensor, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:  # → v (B, c), S_f (B, q)
        regions = self.scales["regions"].then(self.project_regions, grid.float())  # type: ignore[operator]  # Eq. 11–12
        return functional.leaky_relu(regions).mean(1), self.similarity(words, mask, unit(regions))


def _short_and_long(mask: Tensor) -> list[Tensor]:  # (B, m) → the rows of each group
    """Split a batch into at most two length buckets, so as to minimise the number of tokens after padding."""
    lengths, rows = mask.sum(1).sort(stable=True)
    short = torch.arange(1, len(rows) + 1)
    count = int((short * lengths + (len(rows) - short) * lengths[-1]).argmin()) + 1
    return [group for group in (rows[:count], rows[count:]) if len(group)]


def _take(inputs: Inputs, rows: Tensor) -> Inputs:
    """Select rows of a batch, and trim the padding that none of them needs."""
    taken = {name: values.index_select(0, rows) for name, values in inputs.items()}
    used = taken["attention_mask"].any(0).nonzero()
    length = int(used.max()) + 1 if len(used) else 1
    return taken | {name: taken[name][:, :length] for name in ("input_ids", "attention_mask")}
