"""Run a frozen network as fast as the machine allows."""

import platform
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from eanbs.errors import EanbsError


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class FrozenNetwork:
    def __init__(self, module: nn.Module) -> None:
        self.module = module.requires_grad_(False).eval()
        self._fast_linear = _OneDnnLinear()

    @torch.inference_mode()
    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[np.float16]]:
        """Run one batch on the best device, and return its outputs in half precision, in which they are stored."""
        device = best_device()
        self.module.to(device)
        with self._fast_linear, torch.autocast("cuda", torch.float16) if device.type == "cuda" else nullcontext():
            results = self.module(*(torch.from_numpy(array).to(device) for array in inputs))
        outputs = [result.half().cpu().numpy() for result in results]
        if not all(np.isfinite(array).all() for array in outputs):
            raise EanbsError("An encoder's output is too large for half precision, or not a number. Check its weights.")
        return outputs


class _OneDnnLinear(TorchFunctionMode):
    """Sends linear layers through oneDNN. PyTorch's default, MKL, runs at half the speed on AMD processors."""

    def __init__(self) -> None:
        super().__init__()
        self._usable = platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
        self._packed: dict[Tensor, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._usable and func is nn.functional.linear and len(args) == 3 and args[0].is_cpu:
            x, weight, bias = args
            if isinstance(weight, nn.Parameter):
                if weight not in self._packed:
                    self._packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
                return torch.ops.mkldnn._linear_pointwise(x, self._packed[weight], bias, "none", [], "")
        return func(*args, **(kwargs or {}))
