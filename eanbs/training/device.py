"""The device on which the pipeline encodes and trains."""

import os
from functools import cache
from typing import TYPE_CHECKING

from eanbs.runtime import Device, NoCuda, start_on

if TYPE_CHECKING:
    import torch

DEVICE = "EANBS_DEVICE"
"""This variable holds the choice, since each stage is a process of its own."""


def chosen_device() -> str:
    return os.environ.get(DEVICE) or "auto"


@cache
def training_device() -> "torch.device":
    import torch

    def try_out(device: Device) -> torch.device:
        """PyTorch calls a GPU available even if it has no kernels for it, so this runs some."""
        if device == "cuda":
            if not torch.cuda.is_available():
                raise NoCuda("PyTorch finds no GPU that it can use")
            ones = torch.ones(1, 2, 2, device=device)
            (torch.nn.functional.conv1d(ones, ones) @ ones[:, :1]).sum().item()
        return torch.device(device)

    return start_on(chosen_device(), try_out)
