"""Check a bundle's end-to-end parity with PyTorch. Each encoder's parity was checked at its export."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl
import torch

from eanbs.curation.posts import raw_post, texts_with_words
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError
from eanbs.model.predictor import Predictor
from eanbs.post import Modality
from eanbs.runtime import PARITY, Graph
from eanbs.scoring.detector import Detector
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


@torch.no_grad()
def check_parity(bundle: Path, fused: Graph, predictor: Predictor, posts: pl.DataFrame, shards: Shards) -> float:
    """Return the largest `p_fake` difference from PyTorch, of the scorer or the fused graph. Raise above `PARITY`."""
    detector = Detector.load(bundle, "cpu", "fp32", shares="features")
    encoders = detector.encoders.by_name.values()
    preprocessor = next(iter(encoders)).preprocessor
    images = [preprocessor.decode(shards.content(key)) if key else None for key in posts["image"]]
    arrays = preprocessor.model_inputs(texts_with_words(posts), images)
    features = {name: values for encoder in encoders for name, values in encoder.graph.run(arrays).items()}
    expected = predictor({name: torch.from_numpy(array) for name, array in (arrays | features).items()}).numpy()
    raw = [raw_post(text, image, shards) for text, image in posts.select("text", "image").rows()]
    results = {
        "the scorer": [score.p_fake for score in detector.score_posts(raw)],
        "model.onnx": fused.run(arrays)["p_fake"],
    }
    differences = {name: float(np.abs(np.array(each, float) - expected).max()) for name, each in results.items()}
    for name, difference in differences.items():
        if not difference <= PARITY:
            raise EanbsError(f"Export failed: {name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")
    return max(differences.values())
