"""Run ONNX graphs on a device that really works."""

import ctypes
from pathlib import Path
from typing import Literal

import onnxruntime as ort

from eanbs.errors import EanbsError
from eanbs.preprocessing.inputs import Arrays

Device = Literal["cpu", "cuda"]
_CUDA = "CUDAExecutionProvider"


class NoCuda(EanbsError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"CUDA is not usable: {cause}. Use --device cpu, or mend that.")
        self.cause = cause


def gpu_present() -> bool:
    """Ask the driver for a GPU, since onnxruntime lists CUDA whether or not there is one."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


class Graph:
    def __init__(self, path: Path, device: Device) -> None:
        options = ort.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1  # The engine runs one batch on each core.
        providers = ["CPUExecutionProvider"]
        if device == "cuda":
            if not gpu_present() or _CUDA not in ort.get_available_providers():
                raise NoCuda("no NVIDIA GPU and driver were found, or this onnxruntime is built without CUDA")
            ort.preload_dlls()
            providers.insert(0, _CUDA)
        self._session = ort.InferenceSession(path, options, providers)
        # It moves to the CPU without a word when CUDA fails to start, and again when a run fails.
        if self._session.get_providers()[0] != providers[0]:
            raise NoCuda("onnxruntime could not load CUDA 13 and cuDNN 9")
        self._session.disable_fallback()
        self.inputs = [each.name for each in self._session.get_inputs()]
        self.shapes = {each.name: each.shape[1:] for each in self._session.get_outputs()}
        """The shape of each output for one post."""

    def run(self, arrays: Arrays) -> Arrays:
        results = self._session.run(None, {name: arrays[name] for name in self.inputs})
        return dict(zip(self.shapes, results, strict=True))
