"""Accuracy on the public sets, what each part of the model adds to it, and why published figures differ."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.common import Data, Existing, Folder, public_set, run_study
from eanbs.compare.plan import ComparedModel, Trial
from eanbs.compare.probes import probe_events
from eanbs.compare.runs import Runner
from eanbs.config import Params, Split
from eanbs.curation.folds import assign_folds, sample_weights
from eanbs.curation.posts import load_posts
from eanbs.curation.split import assign, mark_copies_of_earlier_splits
from eanbs.evaluation.summary import each_image_once
from eanbs.metrics.classification import measure_posts
from eanbs.model.predictor import Predictor
from eanbs.post import case_of
from eanbs.training import baselines, decisions, ridge, train
from eanbs.training.dataset import Dataset, has
from eanbs.training.initial_state import find_events
from eanbs.training.new_event import hold_out_events
from eanbs.training.record import TrainingRecord
from eanbs.workspace import Workspace
from eanbs_orchestration import creation
from tests.helpers import run_stages

SEEDS = range(3)
SETS = ("pheme", "mediaeval", "weibo", "verite", "mide22", "infodemic-en", "infodemic-bg", "infodemic-ar")
EVENTS = ("charliehebdo", "ferguson", "germanwings", "ottawashooting", "sydneysiege")
BLOCKS = {
    "Without the middle layers": {"middle_layers"},
    "Without the last layer": {"text_vector"},
    "Without the quadratic form": {"quadratic"},
    "Without the n-grams": {"ngrams"},
    "Without the picture": {"image_embedding", "caption_embedding", "agreement"},
    "Without SigLIP's text tower": {"caption_embedding", "agreement"},
}

Sets = Annotated[list[str] | None, typer.Argument(help=f"Some of {', '.join(SETS)}.")]
Recipe = Annotated[str, typer.Option(help="aligned, paper or small.")]


@dataclass
class Bench:
    data: Path
    folder: Path
    recipe: str = "aligned"

    def prepared(self, name):
        """A workspace with its features. `paper` keeps the same posts as `aligned`, so that the two share a split."""
        workspace = Workspace(self.folder / f"{name}-{self.recipe}")
        if not workspace.summary("features").exists():
            shutil.rmtree(workspace.root, ignore_errors=True)
            source, settings = public_set(self.data, name)
            settings |= {"quality.require_image": False, "dedupe.max_per_image": 100}
            settings |= {"image.encoder": "resnet50"} if self.recipe == "paper" else {}
            run_stages(creation.create(workspace.root, [source], self.recipe, settings), "ingest", "features")
        return workspace

    def trained(self, name, seed=0, left_out=None):
        """A workspace that links to the prepared one's features, with a model and its scores for the test split."""
        source = self.prepared(name)
        workspace = Workspace(source.root.with_name(f"{source.root.name}-{left_out or 'split'}-{seed}"))
        if not workspace.predictions.exists():
            shutil.rmtree(workspace.root, ignore_errors=True)
            for folder in (workspace.splits.parent, workspace.predictions.parent):
                folder.mkdir(parents=True)
            for output in ("grouped", "feed", "features"):
                getattr(workspace, output).symlink_to(getattr(source, output))
            splits = pl.read_parquet(source.splits)
            if left_out:
                splits = leaving_out(load_posts(source), left_out).select(splits.columns)
            splits.write_parquet(workspace.splits)
            Params.load(source.params).updated({"seed": seed}).save(workspace.params)
            train.run(workspace, Params.load(workspace.params))
            score_test_split(workspace).write_parquet(workspace.predictions)
        return workspace


def leaving_out(posts, event):
    side = pl.when(pl.col("event") == event).then(pl.lit("test")).otherwise(pl.lit("train"))
    posts = posts.with_columns(split=side).with_row_index("row")
    return mark_copies_of_earlier_splits(assign(posts, Split(protocol="given")))


@torch.no_grad()
def score_test_split(workspace):
    dataset, predictor = Dataset.open(workspace), Predictor.load(workspace.model)
    test = dataset.in_split("test").where(~pl.col("seen") & pl.any_horizontal(map(has, predictor.config.modalities)))
    outputs = [(predictor(inputs), predictor.is_familiar(inputs)) for inputs in test.batches(torch.device("cpu"))]
    p_fake, familiar = (torch.cat(each).numpy() for each in zip(*outputs, strict=True))
    return test.posts.with_columns(p_fake=p_fake, familiar=familiar)


def with_verdicts(workspace):
    """The test posts with their verdicts, at the share of fakes among the training posts."""
    share = pl.read_parquet(workspace.splits).filter(split="train")["label"].mean()
    thresholds = TrainingRecord.load(workspace.model).policy.thresholds(share)
    modalities = Predictor.load(workspace.model).config.modalities
    posts = pl.read_parquet(workspace.predictions)
    verdicts = [
        thresholds[case_of(text > 0, image > 0, modalities)].verdict(p_fake) if familiar else "review"
        for text, image, p_fake, familiar in posts["text_row", "image_row", "p_fake", "familiar"].rows()
    ]
    return posts.with_columns(verdict=pl.Series(verdicts))


def report(title, workspaces):
    """Print the figures of some seeds on one split, and return their mean AUC and TF-IDF's."""
    runs = list(map(with_verdicts, workspaces))
    pooled = pl.concat(runs)
    learnt = load_posts(workspaces[0]).filter(pl.col("split") != "test")
    tfidf = runs[0].with_columns(p_fake=baselines.tfidf(learnt, runs[0]))
    print(f"{title}: {len(tfidf)} posts, {tfidf['label'].sum()} fake, {pooled['familiar'].mean():.1%} familiar")
    for name, parts in (("eanbs", runs), ("TF-IDF", [tfidf])):
        aucs = [measure_posts(each).auc for each in parts]
        accuracy = np.mean([measure_posts(each).accuracy for each in parts])
        by_image = np.mean([each_image_once(each, each["p_fake"].to_numpy()).auc or np.nan for each in parts])
        print(
            f"  {name}: AUC {np.mean(aucs):.4f} {np.round(aucs, 3)}, accuracy {accuracy:.3f}, by image {by_image:.4f}"
        )
    counts = pooled.group_by("verdict").agg(posts=pl.len() / len(runs), fakes=pl.sum("label") / len(runs))
    print("  Verdicts:", "; ".join(f"{a} {b:.1f} with {c:.1f} fakes" for a, b, c in counts.sort("verdict").rows()))
    records = [TrainingRecord.load(each.model) for each in workspaces]
    estimate = np.mean([each.new_event.auc for each in records if each.new_event] or [np.nan])
    print(f"  Estimate for a new event {estimate:.3f}; image encoder:", *(each.encoders[0].runs for each in records))
    return np.mean([measure_posts(each).auc for each in runs]), measure_posts(tfidf).auc


def sets(data: Data, folder: Folder, names: Sets = None, recipe: Recipe = "aligned"):
    """A recipe's AUC beside TF-IDF's on the public sets, with three training seeds.

    Finished runs in DIR are kept. A run trains in a workspace of its own, and scores the test split from the stored
    features, which gives the bundle's scores without an export.
    """
    bench = Bench(data, folder, recipe)
    for name in names or SETS:
        report(name, [bench.trained(name, seed) for seed in SEEDS])


def events(data: Data, folder: Folder, recipe: Recipe = "aligned"):
    """The same figures with each of PHEME's events left out in turn. It shares DIR with `sets`."""
    bench = Bench(data, folder, recipe)
    aucs = [report(event, [bench.trained("pheme", seed, event) for seed in SEEDS]) for event in EVENTS]
    print("Mean of the left-out events: AUC {:.4f}, TF-IDF {:.4f}".format(*np.mean(aucs, 0)))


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


def ablate(workspace):
    params = Params.load(workspace.params)
    dataset, _ = train.training_posts(workspace, params)
    table = pl.read_parquet(workspace.model / "out_of_fold.parquet")
    case = "both" if 2 * dataset.posts["image"].count() > len(dataset) else "text"
    table, folds = table.filter(case=case), assign_folds(dataset.posts, params)
    dataset = dataset.masked_to(case)
    learnt = ridge.learn_block_weights(dataset, [case])[case]
    new_events = hold_out_events(dataset)[1] if workspace.root.name.startswith("pheme") else []

    def show(name, weights):
        parts = []
        for (fold,), rows in table.group_by("fold"):
            held_out = dataset.where(pl.col("key").is_in(rows["key"].implode()))
            scores = ridge_scores(dataset.where(pl.lit(folds != fold)), held_out, {case: weights})
            parts.append(rows.with_columns(ridge=scores))
        alone = sum(auc(rows, rows["ridge"]) for rows in parts) / len(parts)
        line = f"  {name}: ridge {alone:.4f}, stacked {stacked_auc(pl.concat(parts)):.4f}"
        if new_events:
            new = [auc(new.posts, ridge_scores(old, new, {case: weights})) for old, new in new_events]
            line += f"; ridge on a new event {sum(new) / len(new):.4f}"
        print(line)

    show("Whole", learnt)
    print(f"  The network alone: {stacked_auc(table.with_columns(ridge=0.0)):.4f}")
    with patch.object(decisions, "_EQUAL_WEIGHTS_PRIOR", 0):
        print(f"  Without the stacker's prior: {stacked_auc(table):.4f}")
    for name, removed in BLOCKS.items():
        if removed & learnt.keys():
            show(name, {block: weight for block, weight in learnt.items() if block not in removed})
    show("With equal block weights", dict.fromkeys(learnt, 1.0))
    show("Without the extra penalty", {block: weight * ridge.EXTRA_PENALTY for block, weight in learnt.items()})


def ablation(data: Data, folder: Folder, names: Sets = None):
    """What each part of the default model adds to its out-of-fold AUC. No test post is read.

    It shares DIR with `sets`. The networks' predictions are those of the run with seed 0. Each variant fits the ridge
    regression again on the same folds, and then the stacker. A group of copies counts once.
    """
    for name in names or ("pheme", "mediaeval", "verite", "mide22"):
        print(name)
        ablate(Bench(data, folder).trained(name))


def train_resplit(root, name, resplit, settings):
    """Train one of the compared models on another split of a workspace. Return the run and the test posts."""
    workspace = Workspace(root)
    params = Params.load(workspace.params).updated(settings)
    runner = Runner(workspace, params, check_inputs=lambda: None)
    runner.dataset = replace(runner.dataset, posts=resplit(runner.dataset.posts))
    return runner._train(Trial(ComparedModel.load(name), params.seed), params), runner.dataset.in_split("test")


def validating_on(split, count):
    def resplit(posts):
        validation = posts.filter(split=split).head(count).with_columns(split=pl.lit("val"))
        return pl.concat([posts.filter(pl.col("split") != "val"), validation])

    return resplit


def at_random(posts):
    return posts.with_columns(pl.col("split").shuffle(0))


def published_gap(mediaeval: Existing, pheme: Existing):
    """Why published figures differ from ours. It breaks the protocol on purpose: none of its figures is a result.

    MEDIAEVAL and PHEME are the workspaces of docs/claims.md.
    """
    for name in ("eann", "mvae", "bdann", "eanbs"):
        peeking, _ = train_resplit(mediaeval, name, validating_on("test", 10**6), {"train.patience": 99})
        by_epoch = [epoch["val_accuracy"] for epoch in peeking.history]
        mixed, test = train_resplit(mediaeval, name, at_random, {"train.epochs": 2})
        print(f"MediaEval, {name}: test accuracy by epoch {min(by_epoch):.3f} to {max(by_epoch):.3f};", end=" ")
        print(f"on a random split of the posts {np.mean((mixed.p_fake >= 0.5) == test.labels):.3f}")

    for name in ("eanbs", "no_adversary"):
        run, test = train_resplit(pheme, name, validating_on("train", 200), {"train.epochs": 30, "train.patience": 99})
        accuracy, _ = probe_events(run.text_features, find_events(test, 0), test.posts["group"].to_numpy())
        print(f"PHEME, {name}, 30 epochs: probe {accuracy:.3f}, last event loss {run.history[-1]['event_loss']:.2f}")


if __name__ == "__main__":
    run_study(__doc__, sets, events, ablation, published_gap)
