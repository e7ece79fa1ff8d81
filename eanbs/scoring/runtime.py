"""Run ONNX graphs on a device that really works."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime as ort

from eanbs.errors import EanbsError, Option
from eanbs.preprocessing.inputs import Arrays

Device = Literal["cpu", "cuda"]
_CUDA = "CUDAExecutionProvider"
_NEEDS = "It needs NVIDIA's driver R580 or later, CUDA 13, cuDNN 9, and a GPU for which onnxruntime has kernels"


class NoCuda(EanbsError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"CUDA is not usable: {cause}. Use ", Option("device", "cpu"), ", or mend that.")
        self.cause = cause


@contextmanager
def starting_on(device: Device) -> Iterator[None]:
    """Turn onnxruntime's failure to load or run a graph on a GPU into `NoCuda`."""
    try:
        yield
    except Exception as error:  # Its errors share no other base class.
        if device == "cpu" or isinstance(error, EanbsError):
            raise
        said = " ".join(str(error).split())[-300:]
        raise NoCuda(f"the model does not run on it ({said}). {_NEEDS}") from error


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
        providers: dict[str, dict[str, str]] = {"CPUExecutionProvider": {}}
        if device == "cuda":
            if not gpu_present() or _CUDA not in ort.get_available_providers():
                raise NoCuda("no NVIDIA GPU and driver were found, or this onnxruntime is built without CUDA")
            ort.preload_dlls()
            # TF32, which is on by default, would round fp32's products to ten bits.
            providers = {_CUDA: {"use_tf32": "0"}, **providers}
        self._session = ort.InferenceSession(path, options, list(providers.items()))
        # It moves to the CPU without a word when CUDA fails to start, and again when a run fails.
        if self._session.get_providers()[0] != next(iter(providers)):
            raise NoCuda(f"onnxruntime could not start it. {_NEEDS}")
        self._session.disable_fallback()
        self.inputs = [each.name for each in self._session.get_inputs()]
        self.shapes = {each.name: each.shape[1:] for each in self._session.get_outputs()}
        """The shape of each output for one post."""

    def run(self, arrays: Arrays) -> Arrays:
        results = self._session.run(None, {name: arrays[name] for name in self.inputs})
        return dict(zip(self.shapes, results, strict=True))


def relative_errors(outputs: Arrays, expected: Arrays) -> dict[str, float]:
    """Measure how far each output is from what it should be, relative to its size."""
    norm = np.linalg.norm
    return {name: float(norm(values - expected[name]) / norm(expected[name])) for name, values in outputs.items()}
