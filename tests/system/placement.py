"""Ask onnxruntime's real CUDA provider, over a pretend GPU, where it would run each node of some graphs.

python -m tests.system.placement GRAPH...
"""

import os
import re
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.system.commands import ROOT, run

PACKAGES = Path(sysconfig.get_path("platlib"))
PROVIDER = PACKAGES / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
SOURCE = Path(__file__).with_name("pretend_gpu.c")

_LOAD = """
import sys, eanbs, onnxruntime
onnxruntime.preload_dlls(cudnn=False)
for path in sys.argv[1:]:
    print("Loading", path, file=sys.stderr, flush=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 0
    session = onnxruntime.InferenceSession(path, options, ["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers()[0] == "CUDAExecutionProvider"
"""


def build_library(folder):
    """Build one library that stands in for the driver, the runtime, cuBLAS and cuDNN."""
    linked = re.findall(r" U ((?:__)?cu(?:da|blas|rand|[A-Z])\w*)", run("nm", "--dynamic", PROVIDER))
    looked_up = re.findall(rb"(?<=\0)cudnn[A-Z]\w+(?=\0)", PROVIDER.read_bytes())
    aliases = []
    for name in {*linked, *map(bytes.decode, looked_up)} - set(re.findall(r"(\w+)\(", SOURCE.read_text())):
        makes_a_handle = "Create" in name and "Backend" not in name
        target = "describe" if re.search("Name|String", name) else "create" if makes_a_handle else "succeed"
        aliases.append(f"-Wl,--defsym={name}={target}")
    headers = [f"-I{PACKAGES}/{place}/include" for place in ("nvidia/cu13", "triton/backends/nvidia")]
    run("gcc", "-shared", "-fPIC", "-Wl,-Bsymbolic", SOURCE, *headers, *aliases, "-o", folder / "libcuda.so.1")
    (folder / "libcudnn.so.9").symlink_to("libcuda.so.1")
    return folder / "libcuda.so.1"


def environment_with(library):
    return os.environ | {"LD_PRELOAD": str(library), "LD_LIBRARY_PATH": str(library.parent)}


def on_pretend_gpu(library, *arguments, succeeds=True, **settings):
    """Run a function of `on_pretend_gpu.py`, and return all that it prints."""
    environment = environment_with(library) | {name: str(value) for name, value in settings.items()}
    program = (sys.executable, "-m", "tests.system.on_pretend_gpu")
    return run(*program, *arguments, env=environment, cwd=ROOT, succeeds=succeeds)


def copies_to_and_from_the_host(graphs):
    """Count, for each graph, the tensors that would cross between the GPU and the host on its way."""
    with tempfile.TemporaryDirectory() as folder:
        environment = environment_with(build_library(Path(folder)))
        logs = re.split("^Loading /", run(sys.executable, "-c", _LOAD, *graphs, env=environment), flags=re.MULTILINE)
    return {graph: log.count("Add Memcpy") for graph, log in zip(graphs, logs[1:], strict=True)}


def gpu_graphs(bundle):
    """List a bundle's graphs, but for those that are only ever run on the CPU."""
    return sorted(path for path in bundle.glob("*.onnx") if not re.search(r"int8|^copies", path.name))


if __name__ == "__main__":
    for graph, count in copies_to_and_from_the_host([Path(each).resolve() for each in sys.argv[1:]]).items():
        print(f"{graph}: {count} copies")
