"""Write a bundle's test vectors: generated posts, with the inputs and the outputs of `model.onnx`."""

import json
from pathlib import Path

import numpy as np

from eanbs.bundle import Manifest
from eanbs.encoders.probes import probe_images
from eanbs.post import case_of
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.runtime import Graph

_PICTURE, _PIXELS = "test_picture.png", "test_pixels.f32"
_POSTS = [
    ("RT @town: Sharks &amp; eels are on the motorway!\nhttps://example.com/a", False),
    ("The council has <b>confirmed</b> that the bridge opens at 9.", True),
    ("大桥今晚封闭。  Мост закрыт. الجسر مغلق", False),
    ("", True),
]


def write_test_vectors(bundle: Path, manifest: Manifest, model: Graph) -> None:
    """Write test_vectors.json, each post as a batch of one. `pixel_values` go to a little-endian float32 file."""
    preprocessor, picture, vectors = Preprocessor(bundle, manifest.inputs), probe_images()[0], []
    for text, wants_picture in _POSTS:
        has_picture = wants_picture and "pixel_values" in model.inputs
        if not (case := case_of(bool(text), has_picture, manifest.modalities)):
            continue
        arrays = preprocessor.model_inputs([text], [picture if has_picture else None])
        outputs = {name: round(float(values[0]), 4) for name, values in model.run(arrays).items()}
        verdict = manifest.thresholds[case].verdict(outputs["p_fake"]) if outputs["familiar"] else "review"
        inputs = {name: arrays[name].tolist() for name in model.inputs if name != "pixel_values"}
        files = {"image": _PICTURE, "pixel_values": _PIXELS} if has_picture else {"image": None}
        vectors.append({"text": text, **files, "inputs": inputs, "outputs": outputs, "case": case, "verdict": verdict})
        if has_picture:
            picture.save(bundle / _PICTURE)
            np.asarray(arrays["pixel_values"], "<f4").tofile(bundle / _PIXELS)
    (bundle / "test_vectors.json").write_text(json.dumps(vectors))
