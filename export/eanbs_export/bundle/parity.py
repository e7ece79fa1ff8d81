"""Check a bundle's end-to-end parity with PyTorch, and write test vectors with which users check theirs."""

import json
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
import torch

from eanbs.bundle import Manifest
from eanbs.curation.posts import raw_post, texts_with_words
from eanbs.curation.shards import Shards
from eanbs.encoders.probes import probe_images
from eanbs.errors import EanbsError
from eanbs.model.predictor import Predictor
from eanbs.post import Modality, case_of
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.runtime import PARITY, Graph
from eanbs.scoring.detector import Detector
from eanbs.training.dataset import Dataset, has

_PICTURE, _PIXELS = "test_picture.png", "test_pixels.f32"
_POSTS = [
    ("RT @town: Sharks &amp; eels are on the motorway!\nhttps://example.com/a", False),
    ("The council has <b>confirmed</b> that the bridge opens at 9.", True),
    ("大桥今晚封闭。  Мост закрыт. الجسر مغلق", False),
    ("", True),
]


def parity_posts(dataset: Dataset, modalities: Collection[Modality]) -> pl.DataFrame:
    """Choose the shortest and the longest test posts and some between, whole and with each modality missing."""
    posts = dataset.posts.filter(pl.col("split") == "test", pl.any_horizontal(map(has, modalities)))
    posts = posts.sort(pl.col("cleaned").str.len_bytes(), "key")
    spread = posts[np.unique(np.linspace(0, len(posts) - 1, 4).astype(int))]
    whole = pl.concat([spread, posts.drop_nulls("image").head(1), posts.filter(pl.col("words") != "").head(1)])
    if len(modalities) == 1:
        return whole
    text_alone = whole.filter(has("text"), words="").tail(2).with_columns(image=pl.lit(None, pl.String))
    image_alone = whole.filter(has("image")).head(2).with_columns(text=pl.lit(""))
    return pl.concat([whole, text_alone, image_alone])


@torch.no_grad()
def check_parity(bundle: Path, fused: Graph, predictor: Predictor, posts: pl.DataFrame, shards: Shards) -> float:
    """Return the largest `p_fake` difference from PyTorch, of `Detector` or the fused graph. Raise above `PARITY`."""
    detector = Detector.load(bundle, "cpu", "fp32", lazy=True).sharing("features")
    encoders, preprocessor = detector.engine().encoders.values(), detector.encoders.preprocessor
    images = [preprocessor.decode(shards.content(key)) if key else None for key in posts["image"]]
    arrays = preprocessor.model_inputs(texts_with_words(posts), images)
    features = {name: values for encoder in encoders for name, values in encoder.graph.run(arrays).items()}
    expected = predictor({name: torch.from_numpy(array) for name, array in (arrays | features).items()}).numpy()
    raw = [raw_post(text, image, shards) for text, image in posts.select("text", "image").rows()]
    results = {
        "Detector": [score.p_fake for score in detector.score_posts(raw)],
        "model.onnx": fused.run(arrays)["p_fake"],
    }
    differences = {name: float(np.abs(np.array(each, float) - expected).max()) for name, each in results.items()}
    for name, difference in differences.items():
        if not difference <= PARITY:
            raise EanbsError(f"Export failed: {name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")
    return max(differences.values())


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
