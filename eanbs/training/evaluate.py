"""Measure the trained model on the test split."""

import json

import polars as pl

from eanbs.config import Params
from eanbs.model.encoders import best_device
from eanbs.model.predictor import Predictor
from eanbs.training.dataset import Dataset
from eanbs.training.loop import predict
from eanbs.training.metrics import measure
from eanbs.workspace import Summary, Workspace

TEXT_ONLY = 0.05
"""A run in which a smaller share of posts has an image is labelled text-only."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace)
    test = dataset.side("test")
    p_fake = predict(Predictor.load(workspace.model).to(best_device()), test)
    posts = test.posts.with_columns(p_fake=p_fake)
    unseen = ~posts["seen"].to_numpy()
    metrics = {
        **measure(test.labels, p_fake),
        "without_copies": measure(test.labels[unseen], p_fake[unseen]),
        "text_only": dataset.posts["image"].count() < TEXT_ONLY * len(dataset),
    }
    posts.select("id", "label", "p_fake").write_parquet(workspace.predictions)
    names = {1: "fake", 0: "real"}
    guess = (pl.col("p_fake") >= 0.5).cast(pl.Int8)
    posts.select(actual=pl.col("label").replace_strict(names), predicted=guess.replace_strict(names)).write_csv(
        workspace.confusion
    )
    workspace.metrics.write_text(json.dumps(metrics, indent=1), encoding="utf-8")
    return {name: metrics[name] for name in ("posts", "accuracy", "macro_f1", "auc", "text_only")}
