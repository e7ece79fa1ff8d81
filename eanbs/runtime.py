"""Run ONNX graphs on a device that really works."""

import ctypes
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, get_args

import onnxruntime as ort
from numpy.typing import NDArray

from eanbs.errors import EanbsError, Option

log = logging.getLogger(__name__)

Arrays = dict[str, NDArray[Any]]
"""Inputs or outputs of a graph, by name."""
Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "fp16", "int8"]
"""The type of number in which the encoders compute."""
PARITY = 1e-4
"""This is how far onnxruntime may be from PyTorch, in `p_fake` and relative to the size of an encoder's output."""

_CUDA = "CUDAExecutionProvider"
_NEEDS = "It needs NVIDIA's driver R580 or later, CUDA 13, cuDNN 9, and a GPU for which onnxruntime has kernels"

T = TypeVar("T")


def graph_path(folder: Path, name: str, precision: Precision = "fp32") -> Path:
    return folder / (f"{name}.onnx" if precision == "fp32" else f"{name}.{precision}.onnx")


def remove_graphs(folder: Path, precision: Precision, name: str = "*") -> None:
    """Remove the files of a lower precision. Those of fp32 stay in any case, since the others share their weights."""
    for path in folder.glob(f"{name}.{precision}.*"):
        path.unlink()


class NoCuda(EanbsError):
    """A GPU cannot run the model, for the reason that the message gives."""


def gpu_present() -> bool:
    """Ask the driver for a GPU, since onnxruntime lists CUDA whether or not there is one."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def start_on(device: str, start: Callable[[Device], T], has_gpu: Callable[[], bool] | None = None) -> T:
    """Load and try out some graphs with `start`. The device `auto` means CUDA if that succeeds there."""
    if device not in ("auto", *get_args(Device)):
        raise EanbsError(f"There is no device {device!r}. Choose from: auto, cpu, cuda.")
    if device == "cuda" or (device == "auto" and (has_gpu or gpu_present)()):
        try:
            return _start_on_cuda(start)
        except NoCuda as error:
            if device == "cuda":
                remedy = "Use ", Option("device", "cpu"), ", or mend that."
                raise EanbsError(f"CUDA is not usable: {error}. ", *remedy) from error
            log.warning("There is a GPU, but %s. Using the CPU.", error)
    return start("cpu")


def _start_on_cuda(start: Callable[[Device], T]) -> T:
    try:
        return start("cuda")
    except Exception as error:  # onnxruntime's errors share no other base class.
        if isinstance(error, EanbsError):
            raise
        said = " ".join(str(error).split())[-300:]
        raise NoCuda(f"the model does not run on it ({said}). {_NEEDS}") from error


class Runnable(Protocol):
    inputs: list[str]
    shapes: dict[str, list[int]]
    """The shape of each output for one post."""
    metadata: dict[str, str]
    likes_large_batches: bool

    def run(self, arrays: Arrays) -> Arrays: ...


LoadGraph = Callable[[Path, Device], Runnable]


class Graph:
    def __init__(self, path: Path, device: Device, threads: int = 1) -> None:
        """One thread is fastest for a caller that runs a batch on each core, since none then waits for another."""
        options = ort.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = threads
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
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        self.likes_large_batches = False

    def run(self, arrays: Arrays) -> Arrays:
        results = self._session.run(None, {name: arrays[name] for name in self.inputs})
        return dict(zip(self.shapes, results, strict=True))
