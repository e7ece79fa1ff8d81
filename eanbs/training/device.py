"""Choose PyTorch's device for training."""

from functools import cache

import torch

from eanbs.runtime import Device, NoCuda, chosen_device, start_on


@cache
def training_device() -> torch.device:
    def try_out(device: Device) -> torch.device:
        """Return the device after running a few kernels, since PyTorch reports even an unsupported GPU as available."""
        if device == "cuda":
            if not torch.cuda.is_available():
                raise NoCuda("PyTorch finds no GPU that it can use")
            ones = torch.ones(1, 2, 2, device=device)
            (torch.nn.functional.conv1d(ones, ones) @ ones[:, :1]).sum().item()
        return torch.device(device)

    return start_on(chosen_device(), try_out)
