"""A recipe's AUC beside TF-IDF's on the public sets, with three training seeds.

python -m benchmarks.accuracy DATA DIR [SET...] [aligned | paper | small]

The set `events` leaves each of PHEME's events out in turn. Finished runs in DIR are kept. A run trains in a workspace
of its own, and scores the test split from the stored features, which gives the bundle's scores without an export.
"""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import torch

from benchmarks.measure import SETS, public_set
from eanbs.config import RECIPES, Params, Split
from eanbs.curation.posts import load_posts
from eanbs.curation.split import assign, mark_copies_of_earlier_splits
from eanbs.evaluation.summary import each_image_once
from eanbs.metrics.classification import measure_posts
from eanbs.model.predictor import Predictor
from eanbs.post import case_of
from eanbs.training import baselines, train
from eanbs.training.dataset import Dataset, has
from eanbs.training.record import TrainingRecord
from eanbs.workspace import Workspace
from eanbs_orchestration import creation
from tests.helpers import run_stages

SEEDS = range(3)
EVENTS = ("charliehebdo", "ferguson", "germanwings", "ottawashooting", "sydneysiege")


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


def with_verdicts(workspace, share=None):
    """The test posts with their verdicts, by default at the share of fakes among the training posts."""
    share = share or pl.read_parquet(workspace.splits).filter(split="train")["label"].mean()
    posts, thresholds = (
        pl.read_parquet(workspace.predictions),
        TrainingRecord.load(workspace.model).policy.thresholds(share),
    )
    modalities = Predictor.load(workspace.model).config.modalities
    verdicts = [
        thresholds[case_of(text > 0, image > 0, modalities)].verdict(p_fake) if familiar else "review"
        for text, image, p_fake, familiar in posts["text_row", "image_row", "p_fake", "familiar"].rows()
    ]
    return posts.with_columns(verdict=pl.Series(verdicts))


def report(title, workspaces):
    """Print the figures of some seeds on one split, and return their mean AUC and TF-IDF's."""
    runs = list(map(with_verdicts, workspaces))
    learnt = load_posts(workspaces[0]).filter(pl.col("split") != "test")
    tfidf = runs[0].with_columns(p_fake=baselines.tfidf(learnt, runs[0]))
    print(
        f"{title}: {len(tfidf)} posts, {tfidf['label'].sum()} fake, {pl.concat(runs)['familiar'].mean():.1%} familiar"
    )
    for name, parts in (("eanbs", runs), ("TF-IDF", [tfidf])):
        aucs, accuracy = [measure_posts(a).auc for a in parts], np.mean([measure_posts(a).accuracy for a in parts])
        by_image = np.mean([each_image_once(each, each["p_fake"].to_numpy()).auc or np.nan for each in parts])
        print(
            f"  {name}: AUC {np.mean(aucs):.4f} {np.round(aucs, 3)}, accuracy {accuracy:.3f}, by image {by_image:.4f}"
        )
    counts = pl.concat(runs).group_by("verdict").agg(posts=pl.len() / len(runs), fakes=pl.sum("label") / len(runs))
    print("  Verdicts:", "; ".join(f"{a} {b:.1f} with {c:.1f} fakes" for a, b, c in counts.sort("verdict").rows()))
    records = [TrainingRecord.load(each.model) for each in workspaces]
    estimate = np.mean([each.new_event.auc for each in records if each.new_event] or [np.nan])
    print(
        f"  Estimate for a new event {estimate:.3f}; image encoder:", *(a.encoders[0].runs for a in records), flush=True
    )
    return np.mean([measure_posts(each).auc for each in runs]), measure_posts(tfidf).auc


def main(bench, names):
    for name in names:
        if name == "events":
            aucs = [report(event, [bench.trained("pheme", seed, event) for seed in SEEDS]) for event in EVENTS]
            print("Mean of the left-out events: AUC {:.4f}, TF-IDF {:.4f}".format(*np.mean(aucs, 0)))
        else:
            report(name, [bench.trained(name, seed) for seed in SEEDS])


if __name__ == "__main__":
    chosen = [each for each in sys.argv[3:] if each not in RECIPES] or [*SETS, "events"]
    main(Bench(*(Path(each).resolve() for each in sys.argv[1:3]), *RECIPES.keys() & sys.argv[3:]), chosen)
