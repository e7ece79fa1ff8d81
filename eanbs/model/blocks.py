"""Parts of the network. Equation numbers are the paper's; docs/method.md gives our reading of them.

Shapes: B posts, m tokens, n regions, c the joint size, q the similarity size. A mask is true where a token is real.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_HIDDEN = -1e4
"""The fill value that masks padding in a softmax or a maximum. It fits fp16."""


def unit(x: Tensor, dim: int = -1) -> Tensor:
    # Not `+ 1e-12`: the ONNX optimiser takes that for `+ 0` and removes it.
    return x / x.square().sum(dim, keepdim=True).clamp(min=1e-12).sqrt()


def look_up(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`, avoiding plain indexing: that exports as GatherND, which onnxruntime may run on the CPU."""
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def masked_mean(x: Tensor, mask: Tensor) -> Tensor:  # (B, m, d), (B, m) → (B, d)
    weights = mask.unsqueeze(-1).to(x.dtype)
    return (x * weights).sum(1) / weights.sum(1).clamp(min=1)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:  # (B, i, m), (B, m) → (B, i, m)
    return scores.masked_fill(~mask.unsqueeze(1), _HIDDEN).softmax(-1)


class Standardise(nn.Module):
    """Standardises a frozen feature with the training posts' mean and standard deviation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.deviation

    def then(self, layer: nn.Linear, x: Tensor) -> Tensor:
        """Return `layer(self(x))` with the scaling folded into the weights, which is much cheaper for a large `x`."""
        weight = layer.weight / self.deviation
        return functional.linear(x, weight, layer.bias - weight @ self.mean)


class Words(nn.Module):
    """Word embeddings (Eq. 1). Tokens that are not in the training posts share row 0."""

    rows: Tensor

    def __init__(self, vocabulary: int, known: int, width: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(vocabulary, dtype=torch.int32))
        self.table = nn.Embedding(known + 1, width, padding_idx=0)

    def forward(self, input_ids: Tensor, mask: Tensor) -> Tensor:  # (B, m) twice → (B, m, width), zero at padding
        return self.table(look_up(self.rows, input_ids)) * mask.unsqueeze(-1)


class TextCnn(nn.Module):
    """The Text-CNN (Eq. 2–3)."""

    def __init__(self, width: int, filters: int, joint: int) -> None:
        super().__init__()
        self.convolutions: Any = nn.ModuleList(nn.Conv1d(width, filters, size) for size in (1, 2, 3, 4))
        self.project = nn.Linear(4 * filters, joint)

    def forward(self, words: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:  # → t_cnn (B, c), H (B, m, c)
        # Convolutions are written as matmuls, since PyTorch's own compile a kernel for each new batch shape.
        windows, results = words, []
        for offset, convolution in enumerate(self.convolutions):
            if offset:
                windows = torch.cat([windows, functional.pad(words, (0, 0, 0, offset))[:, offset:]], 2)
            results.append(functional.linear(windows, convolution.weight.transpose(1, 2).flatten(1), convolution.bias))
        h = functional.leaky_relu(torch.cat(results, 2))
        pooled = h.masked_fill(~mask.unsqueeze(-1), _HIDDEN).amax(1) * mask.any(1, keepdim=True)
        return functional.leaky_relu(self.project(pooled)), unit(self.project(h))


class SelfAttention(nn.Module):
    """Self-attention pooling (Eq. 4–7 for words and 13–16 for regions)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(size, size, bias=False) for _ in range(3))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # (B, m, c), (B, m) → (B, c)
        scores = self.query(x) @ self.key(x).transpose(1, 2) * self.key.out_features**-0.5
        return unit(masked_mean(masked_softmax(scores, mask) @ self.value(x), mask))


class ReasoningStep(nn.Module):
    """One step of graph reasoning over the similarity nodes (Eq. 23–25)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.incoming = nn.Linear(size, size)
        self.outgoing = nn.Linear(size, size, bias=False)  # A bias here would cancel in the softmax.
        self.update = nn.Linear(size, size)
        # PyTorch's default initialisation shrinks the signal at every step, until the branch barely learns.
        for layer in (self.incoming, self.outgoing, self.update):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(self.update.bias)

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:  # (B, m + 1, q), (B, m + 1) → (B, m + 1, q)
        edges = masked_softmax(self.incoming(nodes) @ self.outgoing(nodes).transpose(1, 2), mask)
        return self.update(edges @ nodes).relu()


class SimilarityReasoning(nn.Module):
    """The similarity branch (Eq. 4–7 and 13–26). It has no matching loss, so its output is not text-image agreement."""

    def __init__(self, joint: int, size: int, steps: int) -> None:
        super().__init__()
        self.attend_words = SelfAttention(joint)
        self.attend_regions = SelfAttention(joint)
        self.compare_global = nn.Linear(joint, size, bias=False)
        self.compare_local = nn.Linear(joint, size, bias=False)
        self.steps = nn.ModuleList(ReasoningStep(size) for _ in range(steps))

    def forward(self, words: Tensor, mask: Tensor, regions: Tensor) -> Tensor:  # (B, m, c), (B, m), (B, n, c) → (B, q)
        everywhere = torch.ones_like(regions[:, :, 0], dtype=torch.bool)
        difference = self.attend_regions(regions, everywhere) - self.attend_words(words, mask)
        cosines = functional.leaky_relu(regions @ words.transpose(1, 2), 0.1) * mask.unsqueeze(1)  # (B, n, m)
        attention = (9 * unit(cosines, dim=2)).softmax(1)
        attended = unit(attention.transpose(1, 2) @ regions)  # (B, m, c)
        whole = unit(self.compare_global(difference.square()))
        local = unit(self.compare_local((attended - words).square()))
        nodes, real = torch.cat([whole.unsqueeze(1), local], 1), torch.cat([everywhere[:, :1], mask], 1)
        for step in self.steps:
            nodes = step(nodes, real)
        return nodes[:, 0]


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: float) -> Tensor:
        ctx.weight = weight
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -ctx.weight * gradient, None


class Adversary(nn.Module):
    """The event adversary (Eq. 31–34). Its loss is added, not subtracted, since gradient reversal flips the sign."""

    def __init__(self, width: int, hidden: int, classes: int, weight: float) -> None:
        super().__init__()
        self.weight = weight
        self.layers = nn.Sequential(nn.Linear(width, hidden), nn.LeakyReLU(), nn.Linear(hidden, classes))

    def forward(self, features: Tensor, classes: Tensor) -> Tensor:  # (B, width), (B,) with -1 for unknown → loss
        logits = self.layers(_Reverse.apply(features, self.weight))
        total = functional.cross_entropy(logits, classes, ignore_index=-1, reduction="sum")
        return total / (classes >= 0).sum().clamp(min=1)
