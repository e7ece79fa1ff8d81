"""The scorer beside the fastest ways in which a careful user would run the same encoders.

python -m benchmarks.peers DATA WORKSPACE DIR

Each way gets 64 PHEME posts without repeats, already decoded and tokenised, and uses every core. It is timed with one
post and with eight at a time, and its better rate counts. Ours is timed from the files to the scores.
OpenVINO is tried if it and NNCF are installed, which they are not by default.
"""

import importlib.util
import os
import pkgutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic

from benchmarks.measure import sample_posts
from eanbs import Detector
from eanbs.bundle import Manifest
from eanbs.config import Params, Source
from eanbs.encoders.pretrained import find_encoders
from eanbs.encoders.probes import relative_errors
from eanbs.post import batched
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.runtime import Graph, graph_path
from eanbs_export.encoders.int8 import with_plain_weights

POSTS = 64


def pytorch(encoders, number_type):
    def loaded(row, weights):
        network = pkgutil.resolve_name(row.loader)(weights).requires_grad_(False).eval()

        def run(arrays):
            with torch.autocast("cpu", torch.bfloat16, enabled=number_type == torch.bfloat16):
                results = network(*(torch.from_numpy(arrays[name]) for name in row.preprocessing.input_names))
            return {name: result.float().numpy() for name, result in zip(row.outputs, results, strict=True)}

        return run

    return [loaded(encoder.row, encoder.weights) for encoder in encoders]


def stock_onnxruntime(paths):
    for path in paths:
        if not (quantised := path.with_suffix(".dynamic.onnx")).exists():
            # The quantised product fails on a stack of matrices, of which SigLIP 2's pooling has a small one.
            graph = onnx.load(path).graph
            stacks = {tensor.name for tensor in graph.initializer if len(tensor.dims) > 2}
            skipped = [node.name for node in graph.node if stacks.intersection(node.input)]
            quantize_dynamic(
                path, quantised, op_types_to_quantize=["MatMul"], per_channel=True, nodes_to_exclude=skipped
            )
    return [Graph(path.with_suffix(".dynamic.onnx"), "cpu").run for path in paths]


def openvino(paths, samples):
    """With samples, the graphs are quantised by NNCF. Without, OpenVINO takes bf16 where the processor has it."""
    # Its telemetry is off where this variable is set. The module is hidden too, so that nothing could send.
    os.environ["CI"], sys.modules["openvino_telemetry"] = "true", None
    import nncf
    import openvino

    def compiled(path):
        model = openvino.Core().read_model(path)
        names = [each.any_name for each in model.inputs]
        if samples:
            data = nncf.Dataset([{name: each[name] for name in names} for each in samples])
            model = nncf.quantize(model, data, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples))
        network = openvino.compile_model(model, "CPU", {"NUM_STREAMS": CORES})

        def run(arrays):
            outputs = network.create_infer_request().infer({name: arrays[name] for name in names})
            return {port.any_name: values for port, values in outputs.items()}

        return run

    return list(map(compiled, paths))


def rate(graphs, batches):
    with ThreadPoolExecutor(CORES) as pool:
        began = time.perf_counter()
        list(pool.map(lambda arrays: [graph(arrays) for graph in graphs], batches))
    return POSTS / (time.perf_counter() - began)


def main(data, workspace, folder):
    folder.mkdir(parents=True, exist_ok=True)
    bundle = workspace / "bundle"
    preprocessor = Preprocessor(bundle, Manifest.load(bundle).inputs)
    encoders = find_encoders(Params.load(workspace / "params.yaml"), workspace)
    posts = (
        sample_posts(Source(path=str(data / "pheme/posts.csv")), POSTS, distinct=True).select("text", "image").rows()
    )

    def inputs(batch):
        images = [preprocessor.decode(Path(image).read_bytes()) for _, image in batch]
        return preprocessor.model_inputs([text for text, _ in batch], images)

    singles, eights = (list(map(inputs, batched(posts, size))) for size in (1, 8))
    paths = [folder / f"{encoder.row.name}.onnx" for encoder in encoders]
    for path in paths:
        onnx.save(with_plain_weights(bundle / path.name), path)
    ways = {
        "PyTorch, fp32": lambda: pytorch(encoders, torch.float32),
        "PyTorch, bf16": lambda: pytorch(encoders, torch.bfloat16),
        f"onnxruntime {onnxruntime.__version__}, quantize_dynamic": lambda: stock_onnxruntime(paths),
        "Our int8 encoders alone": lambda: [Graph(graph_path(bundle, path.stem, "int8"), "cpu").run for path in paths],
    }
    if importlib.util.find_spec("nncf"):
        ways["OpenVINO, bf16"] = lambda: openvino(paths, None)
        ways["OpenVINO, int8 by NNCF"] = lambda: openvino(paths, singles[-16:])
    exact = eights[0] | {name: a for path in paths for name, a in Graph(path, "cpu").run(eights[0]).items()}
    for name, make in ways.items():
        graphs = make()
        errors = {key: a for graph in graphs for key, a in relative_errors(SimpleNamespace(run=graph), exact).items()}
        best = max(rate(graphs, singles), rate(graphs, eights))
        print(f"{name}: {best:.1f} posts/s, mean relative error {np.mean(list(errors.values())):.3f}", flush=True)
    detector = Detector.load(bundle, "cpu")
    began = time.perf_counter()
    list(detector.predict_many(posts))
    print(f"eanbs, from files to scores: {POSTS / (time.perf_counter() - began):.1f} posts/s")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
