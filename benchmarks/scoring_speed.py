"""`eanbs score` beside eager PyTorch, from files to scores, each as a new process.

python -m benchmarks.scoring_speed DATA WORKSPACE DIR [BASELINE_POSTS]

Rates leave out the start, which is timed by itself on one post. The baseline does the same work for every post, so
it may be timed on only the first BASELINE_POSTS of each set.
"""

import random
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl

from benchmarks.measure import BIN, measure
from eanbs import Detector
from eanbs.bundle import Manifest
from eanbs.config import Source
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.text import clean
from eanbs.scoring import runtime
from eanbs.sources.reader import FOR_SCORING, Reader


def sample(source, count, distinct):
    rows = [row for row in Reader(source, Path(), FOR_SCORING) if row.images and isinstance(row.images[0], Path)]
    rows = random.Random(0).sample(rows, len(rows))
    posts = pl.DataFrame([{"id": row.id, "text": row.cells["text"], "image": str(row.images[0])} for row in rows])
    if distinct:
        posts = posts.head(2 * count)
        posts = posts.filter(
            pl.Series([clean(text) for text in posts["text"]]).is_first_distinct(),
            pl.Series([Path(image).read_bytes() for image in posts["image"]]).is_first_distinct(),
        )
    return posts.head(count)


def peak():
    """The cores' int8 operations a second, in a matrix product with nothing around it."""
    make, side = onnx.helper, 1024
    graph = make.make_graph(
        [make.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "peak",
        [make.make_tensor_value_info("x", onnx.TensorProto.UINT8, [side, side])],
        [make.make_tensor_value_info("y", onnx.TensorProto.INT32, [side, side])],
        [onnx.numpy_helper.from_array(np.ones((side, side), np.int8), "w")],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 21)], ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    times = []
    for _ in range(50):
        start = time.perf_counter()
        session.run(None, {"x": np.ones((side, side), np.uint8)})
        times.append(time.perf_counter() - start)
    return CORES * 2 * side**3 / min(times)


def profile(bundle, posts):
    """Each graph's part of the processor time."""
    detector, spent, run = Detector.load(bundle, "cpu"), Counter(), runtime.Graph.run

    def timed(graph, arrays):
        start = time.thread_time()
        result = run(graph, arrays)
        spent[next(iter(graph.shapes))] += time.thread_time() - start
        return result

    runtime.Graph.run, start = timed, time.process_time()
    list(detector.predict_many(posts.select("text", "image").rows()))
    total = time.process_time() - start
    spent["all else"] = total - spent.total()
    parts = (f"{name} {seconds / total:.0%} ({1000 * seconds / len(posts):.0f} ms)" for name, seconds in spent.items())
    print(f"Processor time a post at {detector.precision}:", ", ".join(parts))


def main(data, workspace, folder, baseline_posts):
    folder.mkdir(parents=True, exist_ok=True)
    bundle, table = workspace / "bundle", folder / "posts.parquet"

    def both(posts):
        posts.write_parquet(table)
        ours = measure(BIN / "eanbs", "score", table, "--images", data, "--model", bundle, "--out", folder / "ours.csv")
        posts.head(baseline_posts).write_parquet(table)
        baseline = [
            sys.executable,
            "-m",
            "benchmarks.torch_baseline",
            workspace,
            table,
            data,
            folder / "theirs.parquet",
        ]
        return ours, measure(*baseline)

    unique = sample(Source(path=str(data / "pheme/posts.csv")), 256, distinct=True)
    repeating = sample(Source(path=str(data / "mediaeval2015"), format="mediaeval"), 2000, distinct=False)
    both(unique.head(1))  # Brings both models' files into the page cache.
    start, torch_start = (each.seconds for each in both(unique.head(1)))
    began = time.perf_counter()
    Manifest.load(bundle).verify(bundle)
    print(f"Checking the bundle's files: {time.perf_counter() - began:.2f} s")
    print(f"One post from a cold start: {start:.1f} s against {torch_start:.1f} s")
    for title, posts in (("No repeats", unique), ("MediaEval", repeating)):
        ours, theirs = both(posts)
        expected = pl.read_parquet(folder / "theirs.parquet")["p_fake"]
        difference = (pl.read_csv(folder / "ours.csv")["p_fake"].head(len(expected)) - expected).abs().mean()
        rate, torch_rate = len(posts) / (ours.seconds - start), len(expected) / (theirs.seconds - torch_start)
        print(f"{title}: {rate:.1f} against {torch_rate:.1f} posts/s, {rate / torch_rate:.1f} times")
        print(f"  mean |Δp| {difference:.4f}; {ours.gigabytes:.1f} GB against {theirs.gigabytes:.1f} GB")
    profile(bundle, unique.head(64))
    print(f"Peak of {CORES} cores: {peak() / 1e9:.0f} int8 GOP/s")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:4]), int(sys.argv[4]) if sys.argv[4:] else 2000)
