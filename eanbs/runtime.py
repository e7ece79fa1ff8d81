"""Run ONNX graphs on the CPU, or on a GPU that has been checked to work."""

import ctypes
import logging
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, get_args

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from eanbs.errors import EanbsError, Option

log = logging.getLogger(__name__)

DEVICE = "EANBS_DEVICE"
Arrays = dict[str, NDArray[Any]]
"""Inputs or outputs of a graph, by name."""
Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "fp16", "int8"]
"""The numeric type in which the encoders compute."""
PARITY = 1e-4
"""The tolerance between onnxruntime and PyTorch: absolute for `p_fake`, and relative for an encoder's output."""

_CUDA = "CUDAExecutionProvider"
_NEEDS = "It needs NVIDIA's driver R580 or later, CUDA 13, cuDNN 9, and a GPU for which onnxruntime has kernels"
_NO_MEMORY = re.compile("Failed to allocate memory|out of memory|ALLOC(ATION)?_FAILED")
"""The out-of-memory messages of onnxruntime's arena, CUDA, and cuBLAS or cuDNN."""

T = TypeVar("T")


def graph_path(folder: Path, name: str, precision: Precision = "fp32") -> Path:
    return folder / (f"{name}.onnx" if precision == "fp32" else f"{name}.{precision}.onnx")


def remove_graphs(folder: Path, precision: Precision, name: str = "*") -> None:
    """Remove the files of a lower precision. Those of fp32 stay in any case, since the others share their weights."""
    for path in folder.glob(f"{name}.{precision}.*"):
        path.unlink()


class NoCuda(EanbsError):
    """A GPU cannot run the model, for the reason that the message gives."""


class OutOfMemory(EanbsError):
    pass


def gpu_present() -> bool:
    """Ask the driver for a GPU, since onnxruntime lists CUDA whether or not there is one."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def chosen_device() -> str:
    """Return the pipeline's device. It travels in the environment, since each stage is a separate process."""
    return os.environ.get(DEVICE) or "auto"


def start_on(device: str, start: Callable[[Device], T], has_gpu: Callable[[], bool] | None = None) -> T:
    """Return `start(device)`. The device `auto` tries CUDA if there is a GPU, and falls back to the CPU."""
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
        if isinstance(error, OutOfMemory) or _NO_MEMORY.search(str(error)):
            raise NoCuda("it has too little free memory for the model") from error
        if isinstance(error, EanbsError):
            raise
        said = " ".join(str(error).split())[-300:]
        raise NoCuda(f"the model does not run on it ({said}). {_NEEDS}") from error


class Runnable(Protocol):
    inputs: list[str]
    input_shapes: dict[str, list[int]]
    shapes: dict[str, list[int]]
    """The shape of each output for one post."""
    metadata: dict[str, str]
    likes_large_batches: bool

    def run(self, arrays: Arrays) -> Arrays: ...


LoadGraph = Callable[[Path, Device], Runnable]


class Graph:
    def __init__(self, path: Path, device: Device, threads: int = 1) -> None:
        """Open a session. One thread is fastest for a caller that runs a batch per core, since none then waits."""
        options = ort.SessionOptions()
        options.log_severity_level = 4  # An error is raised, and need not be printed too.
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: dict[str, dict[str, str]] = {"CPUExecutionProvider": {}}
        if device == "cuda":
            if not gpu_present() or _CUDA not in ort.get_available_providers():
                raise NoCuda("no NVIDIA GPU and driver were found, or this onnxruntime is built without CUDA")
            ort.preload_dlls()
            # TF32 would round fp32's products to ten bits, but without it cuDNN skips the tensor cores for fp16 too.
            providers = {_CUDA: {"use_tf32": str(int(".fp16." in path.name))}, **providers}
        self._session = ort.InferenceSession(path, options, list(providers.items()))
        # onnxruntime silently falls back to the CPU when CUDA fails to start, and again when a run fails.
        if self._session.get_providers()[0] != next(iter(providers)):
            raise NoCuda(f"onnxruntime could not start it. {_NEEDS}")
        self._session.disable_fallback()
        self.inputs = [each.name for each in self._session.get_inputs()]
        self.input_shapes = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        self.shapes = {each.name: each.shape[1:] for each in self._session.get_outputs()}
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        self.likes_large_batches = False
        # Runs that overlap on a GPU would each take their own memory there.
        self._turn = threading.Lock() if device == "cuda" else None
        self._largest_batch: int | None = None

    def run(self, arrays: Arrays) -> Arrays:
        inputs = {name: arrays[name] for name in self.inputs}
        if not self._turn:
            return self._run(inputs)
        with self._turn:
            return self._run_within_memory(inputs)

    def _run(self, inputs: Arrays) -> Arrays:
        return dict(zip(self.shapes, self._session.run(None, inputs), strict=True))

    def _run_within_memory(self, inputs: Arrays) -> Arrays:
        """Run a batch in parts, permanently halving the batch size each time that the GPU runs out of memory."""
        count = len(inputs[self.inputs[0]])
        while True:
            size = min(count, self._largest_batch or count)
            try:
                starts = range(0, count, size)
                parts = [self._run({name: rows[at : at + size] for name, rows in inputs.items()}) for at in starts]
                return {name: np.concatenate([part[name] for part in parts]) for name in self.shapes}
            except Exception as error:  # onnxruntime's errors share no other base class.
                if not _NO_MEMORY.search(str(error)):
                    raise
                if size == 1:
                    remedy = "Stop what else runs on it, or use ", Option("device", "cpu"), "."
                    raise OutOfMemory("The GPU ran out of memory, even for one post at a time. ", *remedy) from error
                self._largest_batch = size // 2
                log.warning("The GPU ran out of memory. Trying batches of %d.", self._largest_batch)
