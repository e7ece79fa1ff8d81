"""Hold onnxruntime to PyTorch, both from the raw post."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from eanbs.bundle import PARITY
from eanbs.curation.posts import raw_post, texts_with_words
from eanbs.curation.shards import Shards
from eanbs.encoders.encoder import Encoder
from eanbs.errors import EanbsError
from eanbs.model.features import Inputs
from eanbs.post import Modality, Post
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.scoring.detector import Detector
from eanbs.scoring.runtime import Graph
from eanbs.training.dataset import Dataset, has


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


def raw_posts(posts: pl.DataFrame, shards: Shards) -> list[Post]:
    return [raw_post(text, image, shards) for text, image in posts.select("text", "image").rows()]


def model_inputs(posts: pl.DataFrame, shards: Shards, preprocessor: Preprocessor) -> Arrays:
    images = [preprocessor.decode(shards.content(key)) if key else None for key in posts["image"]]
    return preprocessor.model_inputs(texts_with_words(posts), images)


def run_encoders(encoders: Sequence[Encoder], arrays: Arrays) -> Inputs:
    """Return the inputs together with each encoder's outputs, in full precision."""
    outputs = {name: array for encoder in encoders for name, array in encoder.run(arrays).items()}
    return {name: torch.from_numpy(array) for name, array in (arrays | outputs).items()}


def check_parity(bundle: Path, posts: Sequence[Post], arrays: Arrays, expected: NDArray[np.float32]) -> float:
    """Return the largest difference in `p_fake`, through the scorer and through the fused graph, if it is small."""
    results = {
        "the scorer": [score.p_fake for score in Detector.load(bundle, "cpu", "fp32").score_posts(posts)],
        "model.onnx": Graph(bundle / "model.onnx", "cpu").run(arrays)["p_fake"],
    }
    differences = {name: float(np.abs(np.array(each, float) - expected).max()) for name, each in results.items()}
    for name, difference in differences.items():
        if not difference <= PARITY:
            raise EanbsError(f"Export failed: {name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")
    return max(differences.values())
