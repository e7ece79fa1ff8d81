"""Building blocks of the baselines. Each returns zeros for a post that lacks its modality."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from eanbs.config import Params
from eanbs.model.blocks import Adversary, Standardise, TextCnn, Words
from eanbs.model.features import Inputs
from eanbs.model.network import Classifier, Sizes

HIDDEN = 32
"""The width of the baselines' layers in the paper."""


class Baseline(Classifier):
    """Base class of the baselines. A subclass implements `fuse`, which returns a vector of size `width`."""

    def __init__(self, sizes: Sizes, params: Params, width: int, adversary: bool = False) -> None:
        super().__init__()
        self.dropout = nn.Dropout(params.model.dropout)
        self.classify = nn.Linear(width, 1)
        self.adversary = Adversary(width, 2 * HIDDEN, sizes.events, params.train.adversary) if adversary else None


def dense(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU())))


def present(inputs: Inputs, modality: str) -> Tensor:  # → (B, 1)
    return inputs[f"{modality}_mask"].unsqueeze(1)


class Tokens(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.words = Words(sizes.vocabulary, sizes.known_words, sizes.word_width)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:  # → (B, m, word width), and the mask (B, m)
        mask = inputs["attention_mask"] > 0
        return self.words(inputs["input_ids"], mask) * present(inputs, "text").unsqueeze(1), mask


class ConvolvedText(nn.Module):
    def __init__(self, sizes: Sizes, params: Params) -> None:
        super().__init__()
        self.tokens = Tokens(sizes)
        self.cnn = TextCnn(sizes.word_width, params.model.filters, HIDDEN)

    def forward(self, inputs: Inputs) -> Tensor:  # → (B, HIDDEN)
        return self.cnn(*self.tokens(inputs))[0] * present(inputs, "text")


class TextVector(nn.Module):
    """The frozen text encoder's embedding, standardised."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.text_vector = Standardise(sizes.text_width)

    def forward(self, inputs: Inputs) -> Tensor:  # → (B, text width)
        return self.text_vector(inputs["text_vector"]) * present(inputs, "text")


class ImageVector(nn.Module):
    """The mean of the frozen image encoder's regions, standardised."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.regions = Standardise(sizes.image_width)

    def forward(self, inputs: Inputs) -> Tensor:  # → (B, image width)
        return self.regions(inputs["regions"].float().mean(1)) * present(inputs, "image")


class Recurrent(nn.Module):
    """An LSTM that never reads padding."""

    def __init__(self, width: int, both_ways: bool = False) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, HIDDEN, batch_first=True, bidirectional=both_ways)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:  # (B, m, width), (B, m) → (B, m, HIDDEN or twice that)
        if not self.lstm.bidirectional:  # Padding comes last, so the slow packing can be skipped.
            return self.lstm(steps)[0] * mask.unsqueeze(-1)
        packed = pack_padded_sequence(steps, mask.sum(1).clamp(min=1).cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True, total_length=mask.shape[1])[0]


def rebuilding_loss(rebuilt: Tensor, original: Tensor, there: Tensor) -> Tensor:  # (B, d) twice, (B, 1) → loss
    errors = functional.mse_loss(rebuilt, original.detach(), reduction="none").mean(1, keepdim=True)
    return (errors * there).sum() / there.sum().clamp(min=1)


class Nothing(nn.Module):
    """A stand-in that returns zeros, for a module that an ablation removes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, *tensors: Tensor) -> Tensor:  # → zeros (B, width)
        return torch.zeros(len(tensors[0]), self.width, device=tensors[0].device)
