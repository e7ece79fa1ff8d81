"""Run a frozen network as fast as the machine allows."""

import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from eanbs.encoders.narrow import round_to_half
from eanbs.errors import EanbsError


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fastest_type() -> torch.dtype:
    """Return the type of number in which this machine encodes fastest. It keeps about three digits of each output."""
    if best_device().type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


class FrozenNetwork:
    def __init__(self, module: nn.Module) -> None:
        round_to_half(module)
        self.module = module.requires_grad_(False).eval()
        self._fast_linear = {each: _OneDnnLinear(each) for each in (torch.float32, fastest_type())}

    def run(self, inputs: Sequence[NDArray[Any]], exact: bool = True) -> list[NDArray[np.float32]]:
        """Run one batch on the best device: in full precision if `exact`, and otherwise in the fastest type."""
        device, number_type = best_device(), torch.float32 if exact else fastest_type()
        self.module.to(device)
        with (
            torch.no_grad(),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
            torch.autocast(device.type, fastest_type(), enabled=number_type != torch.float32),
            self._fast_linear[number_type],
        ):
            results = self.module(*(torch.from_numpy(array).to(device) for array in inputs))
        outputs = [result.float().cpu().numpy() for result in results]
        # Features are stored in half precision.
        if not all(np.abs(array).max() <= np.finfo(np.float16).max for array in outputs):
            raise EanbsError("An encoder's output is too large for half precision, or not a number. Check its weights.")
        return outputs


class _OneDnnLinear(TorchFunctionMode):
    """Sends linear layers through oneDNN. PyTorch's default, MKL, runs at half the speed on AMD processors."""

    def __init__(self, number_type: torch.dtype) -> None:
        super().__init__()
        self._type = number_type
        self._usable = platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
        self._packed: dict[Tensor, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.gelu and args[0].dtype == torch.bfloat16:
            kwargs = None  # The exact function is faster than its approximation, and as near to it as bf16 can tell.
        if self._usable and func is nn.functional.linear and len(args) == 3 and args[0].is_cpu:
            x, weight, bias = args
            if isinstance(weight, nn.Parameter):
                if weight not in self._packed:
                    self._packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight.to(self._type), 1024)
                return torch.ops.mkldnn._linear_pointwise(x.to(self._type), self._packed[weight], bias, "none", [], "")
        return func(*args, **(kwargs or {}))
