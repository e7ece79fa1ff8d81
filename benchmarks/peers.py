"""The scorer beside the fastest ways in which a careful user would run the same encoders, from files to scores.

python -m benchmarks.peers DATA WORKSPACE SMALL DIR

WORKSPACE has the default recipe on PHEME, which runs every encoder there, and SMALL the recipe `small`. Each peer runs
WORKSPACE's encoders inside our scorer. So all have the same decoding, reading of words, batches and head.
OpenVINO is tried if it and NNCF are installed, which they are not by default.
"""

import importlib.util
import os
import pkgutil
import sys
import time
from copy import copy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import torch
from onnxruntime.quantization import quantize_dynamic
from sklearn.metrics import roc_auc_score

from eanbs import Detector
from eanbs.bundle import Manifest
from eanbs.config import Params
from eanbs.cores import CORES
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.pretrained import find_encoders
from eanbs.runtime import Graph
from eanbs.scoring.engine import Engine
from eanbs.workspace import Workspace
from eanbs_export.encoders.int8 import with_plain_weights

POSTS = 256
CALIBRATION_POSTS = 16


class PeerFolder(EncoderFolder):
    """A bundle whose encoders a peer runs, however far from fp32 it strays."""

    def __init__(self, bundle, graphs):
        super().__init__(bundle, Manifest.load(bundle))
        self.graphs = graphs

    def _graph_that_passes(self, name, *_):
        return self.graphs[name]


def pytorch(encoder):
    row = encoder.row
    network = pkgutil.resolve_name(row.loader)(encoder.weights).requires_grad_(False).eval()

    def run(arrays):
        with torch.autocast("cpu", torch.bfloat16):
            results = network(*(torch.from_numpy(arrays[name]) for name in row.preprocessing.input_names))
        return {name: result.float().numpy() for name, result in zip(row.outputs, results, strict=True)}

    return run


def stock_onnxruntime(path):
    if not (quantised := path.with_suffix(".dynamic.onnx")).exists():
        # The quantised product fails on a stack of matrices, of which SigLIP 2's pooling has a small one.
        graph = onnx.load(path).graph
        stacks = {tensor.name for tensor in graph.initializer if len(tensor.dims) > 2}
        skipped = [node.name for node in graph.node if stacks.intersection(node.input)]
        quantize_dynamic(path, quantised, op_types_to_quantize=["MatMul"], per_channel=True, nodes_to_exclude=skipped)
    return Graph(quantised, "cpu").run


def openvino(path, samples):
    """With samples, the graph is quantised by NNCF. Without, OpenVINO takes bf16 where the processor has it."""
    # Its telemetry is off where this variable is set. The module is hidden too, so that nothing could send.
    os.environ["CI"], sys.modules["openvino_telemetry"] = "true", None
    import nncf
    import openvino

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


def posts_of(data, workspace, split):
    """Return a split's posts, with no text and no picture twice."""
    ids = pl.read_parquet(workspace.splits).filter(split=split).select("id", "label")
    posts = ids.join(pl.read_csv(data / "pheme/posts.csv", infer_schema=False), on="id", maintain_order="left")
    posts = posts.filter(pl.col("text").is_first_distinct(), pl.col("image").is_first_distinct())
    return posts.with_columns(image=f"{data}/pheme/" + pl.col("image")).sample(fraction=1, shuffle=True, seed=0)


def peers(workspace, data, folder):
    """Yield each peer's name, and a detector that runs its encoders through that peer."""
    bundle, manifest = workspace.bundle, Manifest.load(workspace.bundle)
    ours = EncoderFolder(bundle, manifest)
    encoders = {each.row.name: each for each in find_encoders(Params.load(workspace.params), workspace.root)}
    plain = {name: folder / f"{name}.onnx" for name in encoders}
    for path in plain.values():
        onnx.save(with_plain_weights(bundle / path.name), path)
    samples = [
        ours.preprocessor.model_inputs([text], [ours.preprocessor.decode(Path(image).read_bytes())])
        for text, image in posts_of(data, workspace, "train").head(CALIBRATION_POSTS)["text", "image"].rows()
    ]
    ways = {
        "PyTorch, bf16": lambda name: pytorch(encoders[name]),
        f"onnxruntime {onnxruntime.__version__}, quantize_dynamic": lambda name: stock_onnxruntime(plain[name]),
    }
    if importlib.util.find_spec("nncf"):
        ways["OpenVINO, bf16"] = lambda name: openvino(plain[name], None)
        ways["OpenVINO, int8 by NNCF"] = lambda name: openvino(plain[name], samples)
    described = {name: ours.graph(name, "cpu", "int8") for name in encoders}
    for title, make in ways.items():
        graphs = {name: copy(graph) for name, graph in described.items()}
        for name, graph in graphs.items():
            graph.run = make(name)
        engine = Engine(PeerFolder(bundle, graphs), Manifest.load(bundle), "int8", "nothing", True, "cpu")
        yield title, Detector(bundle, manifest, engine, None)


def report(title, detector, posts):
    list(detector.predict_many(posts.tail(4)["text", "image"].rows()))  # A peer may compile on its first call.
    posts, began = posts.head(POSTS), time.perf_counter()
    scores = np.array([score.p_fake for score in detector.predict_many(posts["text", "image"].rows())])
    rate = len(posts) / (time.perf_counter() - began)
    print(f"{title}: {rate:.1f} posts/s, AUC {roc_auc_score(posts['label'], scores):.3f}", flush=True)


def main(data, root, small, folder):
    torch.set_num_threads(1)  # The scorer runs a batch on each core.
    folder.mkdir(parents=True, exist_ok=True)
    whole = Workspace(root)
    assert Manifest.load(whole.bundle).image_beside_text
    posts = posts_of(data, whole, "test")
    report("eanbs, small", Detector.load(Workspace(small).bundle, "cpu"), posts)
    report("eanbs", Detector.load(whole.bundle, "cpu"), posts)
    for title, detector in peers(whole, data, folder):
        report(title, detector, posts)


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
