"""`aligned` beside `paper` and TF-IDF, on the same splits of PHEME, Weibo and MediaEval 2015.

python -m benchmarks.accuracy DATA DIR [STUDY...] [aligned | paper | small]

DATA holds pheme/posts.csv, weibo/ with eann_split_events.tsv, and mediaeval2015/. Finished runs in DIR are kept.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.measure import public_set
from eanbs.bundle import Manifest
from eanbs.config import Params, Split
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.curation.split import assign, mark_copies_of_earlier_splits
from eanbs.evaluation.measuring import score_curated
from eanbs.files import write_bytes
from eanbs.scoring.scorer import Scorer
from eanbs.training.dataset import Dataset
from eanbs.workspace import Workspace
from eanbs_orchestration import creation
from eanbs_orchestration.ownership import claim_outputs
from eanbs_orchestration.stages import STAGES
from tests.helpers import change, run_stages


@dataclass
class Bench:
    data: Path
    folder: Path
    recipes: list[str]

    def prepared(self, name, recipe):
        """A workspace with its features. `paper` keeps the same posts as `aligned`, so that the two share a split."""
        workspace = Workspace(self.folder / f"{name}-{recipe}")
        if not workspace.summary("features").exists():
            shutil.rmtree(workspace.root, ignore_errors=True)
            source, settings = public_set(self.data, name)
            settings |= {"quality.require_image": False, "dedupe.max_per_image": 100}
            settings |= {"image.encoder": "resnet50"} if recipe == "paper" else {}
            run_stages(creation.create(workspace.root, [source], recipe, settings), "ingest", "features")
        return workspace

    def run(self, name, recipe, study, seed=0, resplit=None):
        """Train and evaluate in a workspace that links to the prepared one's features."""
        source = self.prepared(name, recipe)
        workspace = Workspace(self.folder / f"{name}-{recipe}-{study}-{seed}")
        if not workspace.summary("evaluate").exists():
            shutil.rmtree(workspace.root, ignore_errors=True)
            workspace.splits.parent.mkdir(parents=True)
            Params.load(source.params).save(workspace.params)
            change(workspace, {"seed": seed})
            claim_outputs(workspace, [output for stage in STAGES for output in stage.all_outputs])
            for output in ("images", "grouped", "feed", "features"):
                getattr(workspace, output).symlink_to(getattr(source, output))
            write_bytes(workspace.summary("quality"), source.summary("quality").read_bytes())
            splits = pl.read_parquet(source.splits)
            (resplit(load_posts(source)).select(splits.columns) if resplit else splits).write_parquet(workspace.splits)
            run_stages(workspace, "train", "evaluate")
        return json.loads(workspace.metrics.read_text()) | {"workspace": workspace}


def report(title, runs, section=lambda metrics: metrics):
    """Means over the runs of each recipe."""
    models = {**runs, "tfidf": [each["baselines"]["tfidf"] for each in next(iter(runs.values()))]}
    print(f"\n{title}")
    for model, results in models.items():
        parts = [section(each) for each in results]
        if not all(parts):
            continue
        names = [name for name in ("accuracy", "macro_f1", "auc", "calibration_error") if name in parts[0]]
        means = ", ".join(f"{name} {np.mean([each[name] for each in parts]):.3f}" for name in names)
        print(f"  {model:8} {parts[0]['posts']} posts: {means}; each AUC", *(f"{each['auc']:.3f}" for each in parts))


def grouped(bench):
    runs = {recipe: [bench.run("pheme", recipe, "grouped", seed) for seed in range(3)] for recipe in bench.recipes}
    report("PHEME, grouped", runs)
    for metrics in runs[bench.recipes[0]]:
        print(" ", metrics["conclusion"], "familiar", metrics["familiar_share"], metrics["verdicts"])


def events(bench):
    def leaving_out(event):
        side = pl.when(pl.col("event") == event).then(pl.lit("test")).otherwise(pl.lit("train"))
        return lambda posts: mark_copies_of_earlier_splits(
            assign(posts.with_columns(split=side).with_row_index("row"), Split(protocol="given"))
        )

    names = pl.read_parquet(bench.prepared("pheme", bench.recipes[0]).splits)["event"].unique().sort().to_list()
    runs = {
        recipe: [bench.run("pheme", recipe, name, resplit=leaving_out(name)) for name in names]
        for recipe in bench.recipes
    }
    report(f"PHEME, each event left out: {', '.join(names)}", runs)
    for name, metrics in zip(names, runs[bench.recipes[0]], strict=True):
        posts, estimate = pl.read_parquet(metrics["workspace"].predictions), metrics["new_event"]
        rumours = posts.filter(label=1)
        print(
            f"  {name}: estimated {estimate['auc']:.3f}",
            "({low:.2f} to {high:.2f}),".format(**estimate["range"]),
            f"got {metrics['auc']:.3f}, and {metrics['with_copies']['auc']:.3f} with copies;",
            f"familiar: estimated {estimate['familiar_share']:.1%}, got {posts['familiar'].mean():.1%};",
            f"{len(rumours.filter(verdict='real'))} of {len(rumours)} rumours are real",
        )


def weibo(bench):
    runs = {recipe: [bench.run("weibo", recipe, "given")] for recipe in bench.recipes}
    report("Weibo, EANN's split, text-only", runs)
    report("The same, with the copies of training posts", runs, lambda metrics: metrics.get("with_copies"))


def mediaeval(bench):
    runs = {recipe: [bench.run("mediaeval", recipe, "given")] for recipe in bench.recipes}
    report("MediaEval 2015, all test posts", runs)
    report("MediaEval 2015, each image weighing one", runs, lambda metrics: metrics["each_image_once"])
    print("\nMediaEval 2015, posts with an image")
    for recipe, (metrics,) in runs.items():
        print(f"  {recipe:8}", {name: metrics["cases"]["both"][name] for name in ("posts", "accuracy", "auc")})
        print("  familiar", metrics["familiar_share"], metrics["verdicts"], metrics["new_event"])


def agreement(bench):
    test = Dataset.open(bench.prepared("pheme", "aligned")).side("test").only("both")
    captions = test.stored("caption_embedding")[test.posts["text_row"].to_numpy()].astype(np.float32)
    images = test.stored("image_embedding")[test.posts["image_row"].to_numpy()].astype(np.float32)
    cosines, groups = captions @ images.T, test.posts["group"].to_numpy()
    own, swapped = np.diag(cosines), cosines[groups[:, None] != groups]
    auc = roc_auc_score([1] * len(own) + [0] * len(swapped), [*own, *swapped])
    print(f"\nPHEME, own image against every other group's: AUC {auc:.3f}")
    print(f"  median agreement {np.median(own):.3f} and {np.median(swapped):.3f}")


def precisions(bench):
    """Score up to 200 test posts of each set at fp32, beside the int8 that its model learnt from."""
    print()
    for name, study in (("pheme", "grouped"), ("mediaeval", "given"), ("weibo", "given")):
        workspace = bench.run(name, "aligned", study)["workspace"]
        if not (check := Manifest.load(workspace.bundle).variant("fp32")).shipped:
            print(f"{name}: export refused fp32: {check}")
            continue
        posts, shards = load_posts(workspace).filter(~pl.col("seen"), split="test").head(200), Shards(workspace.images)
        for precision in ("int8", "fp32"):
            scores = score_curated(Scorer.of(workspace.bundle, "cpu", precision), posts, shards)
            posts = posts.with_columns(scores["p_fake"].fill_null(0.5).alias(precision))
            print(f"{name} at {precision}: AUC {roc_auc_score(posts['label'], posts[precision]):.3f}", flush=True)
        print(f"  mean |Δp| {(posts['int8'] - posts['fp32']).abs().mean():.4f}")


def shuffled(bench):
    label = pl.when(pl.col("split") == "test").then("label").otherwise(pl.col("label").shuffle(0).over("split"))
    metrics = bench.run("pheme", "aligned", "shuffled", resplit=lambda posts: posts.with_columns(label))
    print(f"\nPHEME, shuffled training labels: AUC {metrics['auc']:.3f}, {metrics['conclusion']}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (grouped, events, weibo, mediaeval, agreement, shuffled, precisions)}
    recipes = [each for each in sys.argv[3:] if each not in studies] or ["aligned", "paper"]
    for chosen in [each for each in sys.argv[3:] if each in studies] or studies:
        studies[chosen](Bench(*(Path(each).resolve() for each in sys.argv[1:3]), recipes))
