"""Hold onnxruntime to PyTorch, both from the raw post."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from eanbs.bundle import PARITY
from eanbs.data.shards import Shards
from eanbs.errors import EanbsError
from eanbs.model.encoders import Encoder
from eanbs.model.network import Inputs
from eanbs.preprocessing.images import decode
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.preprocessing.text import clean
from eanbs.scoring.detector import Detector
from eanbs.scoring.runtime import Graph
from eanbs.training.dataset import Dataset, has
from eanbs.verdicts import Case

RawPost = tuple[str, bytes | None]


def raw_posts(posts: pl.DataFrame, shards: Shards) -> list[RawPost]:
    return [(text, shards.content(image) if image else None) for text, image in posts.select("text", "image").rows()]


def held_out_posts(dataset: Dataset, shards: Shards, modalities: Collection[Case]) -> list[RawPost]:
    """The shortest and longest held-out posts and some between, whole and with each modality missing."""
    posts = dataset.posts.filter(pl.col("split") == "test", pl.any_horizontal(map(has, modalities)))
    posts = posts.sort(pl.col("cleaned").str.len_bytes(), "key")
    spread = posts[np.unique(np.linspace(0, len(posts) - 1, 6).astype(int))]
    chosen = pl.concat([spread, posts.drop_nulls("image").head(2)])
    whole = raw_posts(chosen, shards)
    if len(modalities) == 1:
        return whole
    text_alone = [(text, None) for text in chosen.filter(pl.col("text_row") > 0)["text"].tail(2)]
    return [*whole, *text_alone, *[("", image) for _, image in whole if image][:2]]


def prepare(posts: Sequence[RawPost], preprocessor: Preprocessor, names: Collection[str]) -> Arrays:
    texts = preprocessor.inputs_for(names, [clean(text, preprocessor.format.cleaning) for text, _ in posts])
    return texts | preprocessor.image_inputs([decode(image) if image else None for _, image in posts])


@torch.no_grad()
def run_encoders(encoders: Sequence[Encoder], arrays: Arrays) -> Inputs:
    """The inputs, and each encoder's outputs in full precision."""
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    for encoder in encoders:
        tensors.update(zip(encoder.outputs, encoder(*(tensors[name] for name in encoder.inputs)), strict=True))
    return tensors


def check_parity(bundle: Path, posts: Sequence[RawPost], arrays: Arrays, expected: NDArray[np.float32]) -> float:
    """The largest difference in `p_fake`, through the scorer and through the fused graph."""
    results = {
        "the scorer": [score.p_fake for score in Detector.load(bundle, "cpu", "fp32").predict_many(posts)],
        "model.onnx": Graph(bundle / "model.onnx", "cpu").run(arrays)["p_fake"],
    }
    differences = {name: float(np.abs(np.array(each, float) - expected).max()) for name, each in results.items()}
    for name, difference in differences.items():
        if not difference <= PARITY:
            raise EanbsError(f"Export failed: {name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")
    return max(differences.values())
