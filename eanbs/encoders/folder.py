"""Load the encoders that a folder holds, at a precision that passes their check on this machine."""

import logging
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast, get_args

import numpy as np
import onnxruntime

from eanbs.encoders import probes
from eanbs.encoders.contents import Contents
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.table import COPY_ENCODER, COPY_PIXELS
from eanbs.errors import EanbsError, Option
from eanbs.preprocessing.images.decoding import DECODING
from eanbs.preprocessing.images.pixels import PixelFormat
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.preprocessing.ocr.picture_words import GRAPHS, WordReader
from eanbs.preprocessing.padding import Padded
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.runtime import Arrays, Device, Graph, LoadGraph, NoCuda, Precision, Runnable, graph_path
from eanbs.storage.cache import Cache, MemoryCache
from eanbs.storage.hashing import digest
from eanbs.storage.source_code import code_hash

log = logging.getLogger(__name__)

_FASTEST_FIRST: dict[Device, tuple[Precision, ...]] = {"cpu": ("int8", "fp32"), "cuda": ("fp16", "fp32")}


class FailedProbes(EanbsError):
    pass


def require_same_as_on_cpu(graph: Runnable, path: Path, inputs: Arrays) -> None:
    """Raise `NoCuda` unless a graph's GPU outputs match the CPU's. For graphs that have no stored probes."""
    if not probes.passes(graph, inputs | Graph(path, "cpu").run(inputs), {}):
        raise NoCuda(f"it gives other numbers than the CPU for {path.name}")


class EncoderFolder:
    """A bundle, an index, or the folder into which a stage has exported its encoders."""

    def __init__(self, path: Path, contents: Contents, load_graph: LoadGraph | None = None) -> None:
        self.path, self.contents, self._load_graph = path, contents, load_graph or Graph
        self.preprocessor = Preprocessor(path, contents.inputs)

    def encoder(self, name: str) -> Encoder:
        """Load one encoder on the CPU. The copy encoder runs at fp32, so that every machine finds the same copies."""
        precisions: list[Precision] = ["fp32"] if name == COPY_ENCODER.name else self._candidates("cpu", "auto")
        return self._first_that_passes([name], "cpu", precisions, MemoryCache())[name]

    def word_reader(self, device: Device = "cpu", precision: Precision = "int8") -> WordReader | None:
        if not self.contents.inputs.reads_words:
            return None
        models = {step: self._graph_path(name, precision) for step, name in GRAPHS.items()}

        def load_checked(path: Path, device: Device) -> Runnable:
            graph = self._load_graph(path, device)
            if device == "cuda":
                pixels = probes.line_of_words(*((256, 256) if path == models["Det"] else (48, 384)))
                require_same_as_on_cpu(graph, path, {graph.inputs[0]: pixels})
            return graph

        return WordReader(models, self.contents.inputs.rules, device, load_checked)

    def load(self, names: Collection[str], device: Device, precision: str, cache: Cache) -> dict[str, Encoder]:
        """Load some encoders. The precision `auto` means the fastest that has passed its checks."""
        return self._first_that_passes(names, device, self._candidates(device, precision), cache)

    def graph(self, name: str, device: Device, precision: Precision = "fp32") -> Runnable:
        graph = self._load_graph(self._graph_path(name, precision), device)
        return Padded(graph, self.preprocessor.max_tokens) if device == "cuda" else graph

    def _graph_path(self, name: str, precision: Precision) -> Path:
        """Return the path of a graph at this precision, falling back to fp32 if there is none."""
        path = graph_path(self.path, name, precision)
        return path if path.name in self.contents.files else graph_path(self.path, name)

    def _candidates(self, device: Device, precision: str) -> list[Precision]:
        if precision not in ("auto", *get_args(Precision)):
            raise EanbsError(f"There is no precision {precision!r}. Choose from: auto, fp32, fp16, int8.")
        if precision == "int8" and device == "cuda":
            raise EanbsError(
                "int8 runs on the CPU. Use ", Option("device", "cpu"), ", or ", Option("precision", "fp16"), "."
            )
        wanted = _FASTEST_FIRST[device] if precision == "auto" else (cast(Precision, precision),)
        if shipped := [each for each in wanted if self.contents.variant(each).shipped]:
            return shipped
        problem = f"{self.path} has no {' or '.join(wanted)}: it failed its validation at export"
        if precision == "auto" and device == "cuda":
            raise NoCuda(problem)
        raise EanbsError(f"{problem}. Choose another ", Option("precision"), ".")

    def _first_that_passes(
        self, names: Collection[str], device: Device, precisions: list[Precision], cache: Cache
    ) -> dict[str, Encoder]:
        """Load the encoders at the first of these precisions at which all of them pass their probes."""
        precision, *others = precisions
        own_probes = {name: self.probes(name) for name in names}
        errors = self.contents.variant(precision).probe_errors

        def load(name: str) -> Runnable | None:
            graph = self.graph(name, device, precision)
            return graph if probes.passes(graph, own_probes[name], errors) else None

        with ThreadPoolExecutor(len(names)) as pool:
            # The graphs load in other threads while this one parses the tokenizers, which takes as long.
            loading = pool.map(load, names)
            for format in map(self._format, names):
                if isinstance(format, TokenFormat):
                    self.preprocessor.tokenizer(format)
            passed = {name: graph for name, graph in zip(names, loading, strict=True) if graph}
        if len(passed) == len(names):
            return {name: self._encoder(name, graph, device, precision, cache) for name, graph in passed.items()}
        problem = f"{precision} fails the probes of {self.path} on this machine."
        if not others and device == "cuda":
            raise NoCuda(f"it gives wrong numbers for the probes of {self.path} at {precision}")
        if not others:
            raise FailedProbes(f"{problem} Choose another ", Option("precision"), ".")
        log.warning("%s Using %s.", problem, others[0])
        return self._first_that_passes(names, device, others, cache)

    def probes(self, name: str) -> Arrays:
        """Load an encoder's probes, or compute them. Earlier formats have one shared file, without the copy encoder."""
        stored = [probes.probes_path(self.path, name)]
        stored += [self.path / "probes.npz"] if name != COPY_ENCODER.name else []
        for path in stored:
            if path.name in self.contents.files:
                with np.load(path, allow_pickle=False) as file:
                    return dict(file)
        inputs = self.preprocessor.inputs_for(self._format(name), probes.TEXTS, probes.probe_images())
        return inputs | Graph(graph_path(self.path, name), "cpu").run(inputs)

    def _format(self, name: str) -> TokenFormat | PixelFormat:
        return COPY_PIXELS if name == COPY_ENCODER.name else self.contents.inputs.encoders[name]

    def _encoder(self, name: str, graph: Runnable, device: Device, precision: Precision, cache: Cache) -> Encoder:
        format = self._format(name)
        path = self._graph_path(name, precision)
        files = [path.name, path.with_suffix(".weights").name, f"{name}.weights"]
        if isinstance(format, TokenFormat):
            files.append(format.tokenizer_file)
        hashes = list(map(self.contents.files.get, files))
        code = code_hash(type(format).__module__, *(DECODING if isinstance(format, PixelFormat) else ()))
        identity = digest(ascii((hashes, format, device, code, onnxruntime.__version__)).encode())
        return Encoder(graph, device, precision, format, self.preprocessor, cache, identity)
