"""Quantise an encoder's weights to the types in which a bundle stores them: int8 embeddings and fp16 matrices.

Training features come from the same rounded graphs, so the rounding causes no train/serve skew.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class NarrowTable(nn.Module):
    """An int8 embedding table with a scale per row. Embedding tables are over half of all the weights."""

    rows: Tensor
    scales: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        table = table.detach()
        scales = torch.maximum(table.amax(1, keepdim=True), -table.amin(1, keepdim=True)).clamp(min=1e-12) / 127
        rows = torch.empty_like(table, dtype=torch.int8)
        for start in range(0, len(table), 1024):  # The whole table at once would be copied twice.
            part = slice(start, start + 1024)
            rows[part] = (table[part] / scales[part]).round()
        self.register_buffer("rows", rows)
        self.register_buffer("scales", scales)

    def forward(self, ids: Tensor) -> Tensor:  # (B, m) → (B, m, d)
        return functional.embedding(ids, self.rows).float() * functional.embedding(ids, self.scales)


@torch.no_grad()
def round_to_half(module: nn.Module) -> None:
    """Round each weight matrix to the nearest fp16 values, in place. The module still computes in fp32."""
    for parameter in module.parameters():
        if parameter.ndim > 1:
            parameter.copy_(parameter.half())
