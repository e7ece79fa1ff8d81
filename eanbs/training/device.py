"""The device on which the pipeline encodes and trains."""

import os
from functools import cache
from typing import TYPE_CHECKING

from eanbs.runtime import Device, NoCuda, start_on

if TYPE_CHECKING:
    import torch

DEVICE = "EANBS_DEVICE"
"""The environment variable that holds the choice, since each stage is a separate process."""


def chosen_device() -> str:
    return os.environ.get(DEVICE) or "auto"


@cache
def training_device() -> "torch.device":
    import torch

    def try_out(device: Device) -> torch.device:
        """Return the device after running a few kernels, since PyTorch reports even an unsupported GPU as available."""
        if device == "cuda":
            if not torch.cuda.is_available():
                raise NoCuda("PyTorch finds no GPU that it can use")
            ones = torch.ones(1, 2, 2, device=device)
            (torch.nn.functional.conv1d(ones, ones) @ ones[:, :1]).sum().item()
        return torch.device(device)

    return start_on(chosen_device(), try_out)
