"""Programs that run graphs through onnxruntime's real CUDA provider. `placement.on_pretend_gpu` starts them.

python -m tests.system.on_pretend_gpu FUNCTION ARGUMENT...
"""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from eanbs import Detector, runtime
from eanbs.cli import main
from eanbs.encoders import probes
from eanbs.preprocessing.ocr.picture_words import installed_models
from tests import screenshots


def counter(name):
    return ctypes.c_long.in_dll(ctypes.CDLL("libcuda.so.1"), name).value


def waive_probes():
    """No kernel computes, so the probes run and then count as passed."""
    passes = probes.passes
    probes.passes = lambda *arguments: passes(*arguments) or True


def plans(path):
    graph = runtime.Graph(Path(path), "cuda")
    graph.run({name: np.zeros((1, *shape), np.float32) for name, shape in graph.input_shapes.items()})
    return {"on": counter("plans_on_tensor_cores"), "off": counter("plans_off_tensor_cores")}


def memory_for_finding_lines():
    sizes = []
    for threads in (1, 8):
        before, graph = counter("allocated"), runtime.Graph(installed_models()["Det"], "cuda")
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(graph.run, [{graph.inputs[0]: np.zeros((1, 3, 1024, 1024), np.float32)}] * 8))
        sizes.append(counter("allocated") - before)
    return sizes


def rows_of_a_batch(count):
    graph = runtime.Graph(installed_models()["Det"], "cuda")
    (output,) = graph.run({graph.inputs[0]: np.zeros((int(count), 3, 512, 512), np.float32)}).values()
    return len(output)


def whole_detector(bundle, precision):
    waive_probes()
    detector = Detector.load(bundle, "cuda", precision)
    posts = [(f"post number {number} " * (1 + number % 70), None) for number in range(130)]
    posts += [(f"photo {number}", Image.effect_noise((99, 99), 60).convert("RGB")) for number in range(20)]
    posts.append((None, screenshots.tweet("The harbour bridge has collapsed")))
    scores = [score for batch in (posts[:1], posts[-2:], posts) for score in detector.predict_many(batch)]
    statuses = sorted({score.status for score in scores})
    return {
        "ran": [detector.device, detector.precision],
        "statuses": statuses,
        "launches": counter("launches"),
        "bad": counter("bad_launches"),
    }


def command(*arguments):
    sys.argv = ["eanbs", *arguments]
    main()


if __name__ == "__main__":
    runtime.ort.preload_dlls = partial(runtime.ort.preload_dlls, cudnn=False)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
