"""What each part of the default model adds to its out-of-fold AUC. No test post is read.

python -m benchmarks.ablation DATA DIR [SET...]

DIR is that of `benchmarks.accuracy`. The networks' predictions are those of the run with seed 0. Each variant fits the
ridge regression again on the same folds, and then the stacker. A group of copies counts once.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import polars as pl
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy import Bench
from eanbs.config import Params
from eanbs.curation.folds import assign_folds, sample_weights
from eanbs.training import decisions, ridge, train
from eanbs.training.new_event import hold_out_events

BLOCKS = {
    "Without the middle layers": {"middle_layers"},
    "Without the last layer": {"text_vector"},
    "Without the quadratic form": {"quadratic"},
    "Without the n-grams": {"ngrams"},
    "Without the picture": {"image_embedding", "caption_embedding", "agreement"},
    "Without SigLIP's text tower": {"caption_embedding", "agreement"},
}


def auc(posts, scores):
    return roc_auc_score(posts["label"], scores, sample_weight=sample_weights(posts))


def ridge_scores(training, held_out, weights):
    ((case, _),) = weights.items()
    model = ridge.fit_ridge(training, weights)
    return torch.cat([model(inputs)[case] for inputs in held_out.without_regions().batches("cpu")]).numpy()


def stacked_auc(table):
    """Each fold is scored by a stacker that was fitted on the others."""
    parts = []
    for (fold,), rows in table.group_by("fold"):
        stacker = decisions.fit_stacker(table.filter(pl.col("fold") != fold))
        parts.append(auc(rows, stacker.network * rows["network"] + stacker.ridge * rows["ridge"]))
    return sum(parts) / len(parts)


def main(workspace):
    params = Params.load(workspace.params)
    dataset, _ = train.training_posts(workspace, params)
    table = pl.read_parquet(workspace.model / "out_of_fold.parquet")
    case = "both" if 2 * dataset.posts["image"].count() > len(dataset) else "text"
    table, folds = table.filter(case=case), assign_folds(dataset.posts, params)
    dataset = dataset.masked_to(case)
    learnt = ridge.learn_block_weights(dataset, [case])[case]
    events = hold_out_events(dataset)[1] if workspace.root.name.startswith("pheme") else []

    def show(name, weights):
        parts = []
        for (fold,), rows in table.group_by("fold"):
            held_out = dataset.where(pl.col("key").is_in(rows["key"].implode()))
            scores = ridge_scores(dataset.where(pl.lit(folds != fold)), held_out, {case: weights})
            parts.append(rows.with_columns(ridge=scores))
        alone = sum(auc(rows, rows["ridge"]) for rows in parts) / len(parts)
        line = f"  {name}: ridge {alone:.4f}, stacked {stacked_auc(pl.concat(parts)):.4f}"
        if events:
            new = [auc(new.posts, ridge_scores(old, new, {case: weights})) for old, new in events]
            line += f"; ridge on a new event {sum(new) / len(new):.4f}"
        print(line, flush=True)

    show("Whole", learnt)
    print(f"  The network alone: {stacked_auc(table.with_columns(ridge=0.0)):.4f}")
    with patch.object(decisions, "_PULL_TO_EQUAL", 0):
        print(f"  Without the stacker's prior: {stacked_auc(table):.4f}")
    for name, removed in BLOCKS.items():
        if removed & learnt.keys():
            show(name, {block: weight for block, weight in learnt.items() if block not in removed})
    show("With equal block weights", dict.fromkeys(learnt, 1.0))
    show("Without the extra penalty", {block: weight * ridge.EXTRA_PENALTY for block, weight in learnt.items()})


if __name__ == "__main__":
    bench = Bench(*(Path(each).resolve() for each in sys.argv[1:3]))
    for name in sys.argv[3:] or ("pheme", "mediaeval", "verite", "mide22"):
        print(name, flush=True)
        main(bench.trained(name))
