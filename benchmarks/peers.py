"""Speed and accuracy beside the fastest ways in which a careful user would run the same encoders."""

import importlib.util
import os
import pkgutil
import sys
from pathlib import Path

import onnx
import onnxruntime
import polars as pl
import torch
from onnxruntime.quantization import quantize_dynamic
from sklearn.metrics import roc_auc_score

from benchmarks.common import (
    EANBS,
    Data,
    Existing,
    Folder,
    Program,
    measure,
    measure_one_and_all,
    read_strings,
    run_study,
    timed,
)
from eanbs import Detector
from eanbs.config import Params, Text
from eanbs.cores import CORES
from eanbs.encoders.pretrained import find_encoders
from eanbs.encoders.weights import find_weights
from eanbs.runtime import Graph
from eanbs.workspace import Workspace
from eanbs_export.encoders.int8 import with_plain_weights

POSTS = 256
CALIBRATION_POSTS = 16
TEXT_PEERS = {
    "onnx": "sentence-transformers, ONNX int8",
    "openvino": "sentence-transformers, OpenVINO bf16",
    "fastembed": "fastembed, with that int8 graph",
}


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
    posts = ids.join(read_strings(data / "pheme/posts.csv"), on="id", maintain_order="left")
    posts = posts.filter(pl.col("text").is_first_distinct(), pl.col("image").is_first_distinct())
    return posts.with_columns(image=f"{data}/pheme/" + pl.col("image")).sample(fraction=1, shuffle=True, seed=0)


def peers(workspace, data, folder):
    """Yield each peer's name, and a detector that runs its encoders through that peer."""
    encoders = {each.row.name: each for each in find_encoders(Params.load(workspace.params), workspace.root)}
    plain = {name: folder / f"{name}.onnx" for name in encoders}
    for path in plain.values():
        onnx.save(with_plain_weights(workspace.bundle / path.name), path)
    preprocessor = Detector.load(workspace.bundle, lazy=True).encoders.preprocessor
    samples = [
        preprocessor.model_inputs([text], [preprocessor.decode(Path(image).read_bytes())])
        for text, image in posts_of(data, workspace, "train").head(CALIBRATION_POSTS)["text", "image"].rows()
    ]
    ways = {
        "PyTorch, bf16": lambda name: pytorch(encoders[name]),
        f"onnxruntime {onnxruntime.__version__}, quantize_dynamic": lambda name: stock_onnxruntime(plain[name]),
    }
    if importlib.util.find_spec("nncf"):
        ways["OpenVINO, bf16"] = lambda name: openvino(plain[name], None)
        ways["OpenVINO, int8 by NNCF"] = lambda name: openvino(plain[name], samples)
    for title, make in ways.items():
        detector = Detector.load(workspace.bundle, "cpu", "int8")
        # The peer takes over after the probes, so it runs however far from fp32 it strays.
        for name, encoder in detector.engine().encoders.items():
            encoder.graph.run = make(name)
        yield title, detector


def report(title, detector, posts):
    def p_fake(posts):
        return [score.p_fake for score in detector.predict_many(posts["text", "image"].rows())]

    p_fake(posts.tail(4))  # A peer may compile on its first call.
    posts = posts.head(POSTS)
    scores, seconds = timed(p_fake, posts)
    print(f"{title}: {len(posts) / seconds:.1f} posts/s, AUC {roc_auc_score(posts['label'], scores):.3f}")


def runtimes(data: Data, bundle: Existing, small: Existing, folder: Folder):
    """Other runtimes inside our scorer, on posts with pictures, from files to scores.

    BUNDLE lies in a workspace with the default recipe on PHEME, which runs every encoder there. SMALL is a bundle of
    the recipe `small`. Each peer runs BUNDLE's encoders, so all have the same decoding, reading of words, batches and
    head. OpenVINO is tried if it and NNCF are installed, which they are not by default.
    """
    torch.set_num_threads(1)  # The scorer runs a batch on each core.
    assert Detector.load(bundle, lazy=True).manifest.image_beside_text, "BUNDLE skips its image encoder."
    workspace = Workspace(bundle.parent)
    posts = posts_of(data, workspace, "test")
    report("eanbs, small", Detector.load(small, "cpu"), posts)
    report("eanbs", Detector.load(bundle, "cpu"), posts)
    for title, detector in peers(workspace, data, folder):
        report(title, detector, posts)


def texts(data: Data, folder: Folder, python: Program):
    """Texts alone, from a file to scores, beside what a user would assemble from the same encoder and scikit-learn.

    DIR is that of `benchmarks.speed first-run`, which has trained on 1,000 posts of covid2021. PYTHON is that of
    another environment, with sentence-transformers[onnx,openvino], fastembed and pandas, since they need an older
    transformers. Each peer learns from the posts that our model learnt from, and all score covid2021/test.csv.
    """
    workspace = Workspace(folder / "now/texts")
    learnt = pl.read_parquet(workspace.splits).filter(pl.col("split") != "test")["id"]
    posts = read_strings(folder / "texts.csv")
    posts.filter(pl.col("id").is_in(learnt.implode())).write_csv(training := folder / "learnt.csv")
    table, out = folder / "to score.csv", folder / "text scores.csv"
    commands = {"eanbs": (EANBS, "score", table, "--model", workspace.bundle, "--out", out)}
    weights = find_weights(Text().encoder, folder, "text.encoder").path
    for peer, title in TEXT_PEERS.items():
        program = (python, "-P", Path(__file__).with_name("text_peer.py"), peer, folder / "text peers")
        if not (folder / f"text peers/{peer}.joblib").exists():
            measure(*program, "fit", training, weights)
        commands[title] = (*program, "score", table, out)
    test = pl.read_csv(data / "covid2021/test.csv")
    for title, command in commands.items():
        one, many = measure_one_and_all(test, table, *command)
        rate = len(test) / (many.seconds - one.seconds)
        auc = roc_auc_score(test["label"] == "fake", pl.read_csv(out)["p_fake"])
        print(f"{title}: {many.seconds:.1f} s for {len(test):,}, {rate:.0f} posts/s after the start, AUC {auc:.3f}")


if __name__ == "__main__":
    run_study(__doc__, runtimes, texts)
