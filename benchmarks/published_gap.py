"""Why published figures differ from ours. It breaks the protocol on purpose: none of its figures is a result.

python -m benchmarks.published_gap MEDIAEVAL_WORKSPACE PHEME_WORKSPACE
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from eanbs.compare.plan import ComparedModel, Trial
from eanbs.compare.probes import probe_events
from eanbs.compare.runs import Runner
from eanbs.config import Params
from eanbs.training.initial_state import find_events
from eanbs.workspace import Workspace


def train(workspace, name, resplit, settings=None):
    params = Params.load(workspace.params).updated(settings or {})
    runner = Runner(workspace, params, lambda: None)
    runner.dataset = replace(runner.dataset, posts=resplit(runner.dataset.posts))
    return runner._train(Trial(ComparedModel.load(name), params.seed), params), runner.dataset.in_split("test")


def validating_on(split, count):
    return lambda posts: pl.concat(
        [
            posts.filter(pl.col("split") != "val"),
            posts.filter(split=split).head(count).with_columns(split=pl.lit("val")),
        ]
    )


def main(mediaeval, pheme):
    for name in ("eann", "mvae", "bdann", "eanbs"):
        peeking, _ = train(mediaeval, name, validating_on("test", 10**6), {"train.patience": 99})
        by_epoch = [epoch["val_accuracy"] for epoch in peeking.history]
        mixed, test = train(
            mediaeval, name, lambda posts: posts.with_columns(pl.col("split").shuffle(0)), {"train.epochs": 2}
        )
        print(f"MediaEval, {name}: test accuracy by epoch {min(by_epoch):.3f} to {max(by_epoch):.3f};", end=" ")
        print(f"on a random split of the posts {np.mean((mixed.p_fake >= 0.5) == test.labels):.3f}", flush=True)

    for name in ("eanbs", "no_adversary"):
        run, test = train(pheme, name, validating_on("train", 200), {"train.epochs": 30, "train.patience": 99})
        accuracy, _ = probe_events(run.text_features, find_events(test, 0), test.posts["group"].to_numpy())
        print(f"PHEME, {name}, 30 epochs: probe {accuracy:.3f}, last event loss {run.history[-1]['event_loss']:.2f}")


if __name__ == "__main__":
    main(*(Workspace(Path(each).resolve()) for each in sys.argv[1:]))
