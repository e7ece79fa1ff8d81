"""Measure a bundle on its workspace's test split, beside its baselines."""

from importlib.metadata import version
from pathlib import Path

import polars as pl

from eanbs.bundle import Manifest
from eanbs.config import Params
from eanbs.curation.folds import is_training_post
from eanbs.curation.parquet import read_parquet
from eanbs.curation.posts import load_posts_and_feed, texts_with_words
from eanbs.curation.shards import Shards
from eanbs.evaluation.measuring import (
    measure_at_prevalences,
    measure_bundle,
    measure_feed,
    observed_prevalence,
    score_curated,
    with_scores,
    workspace_detector,
)
from eanbs.evaluation.mislabelled import find_mislabelled
from eanbs.evaluation.report import Report
from eanbs.metrics.classification import measure_posts
from eanbs.metrics.records import ClassificationMetrics, Estimate, Metrics
from eanbs.post import Case
from eanbs.scoring.detector import Detector
from eanbs.training import baselines
from eanbs.training.record import TrainingRecord, out_of_fold_posts
from eanbs.workspace import Workspace

TEXT_ONLY = 0.05
"""A run in which a smaller share of posts has an image is labelled text-only."""


def report_on_test_split(bundle: Path, workspace: Workspace, params: Params) -> tuple[Report, pl.DataFrame]:
    """Return the report, and each test post with its score."""
    all_posts = load_posts_and_feed(workspace)
    shards = Shards(workspace.images)
    posts = all_posts.filter(~pl.col("is_feed"))
    record = TrainingRecord.load(workspace.model)
    held_out = out_of_fold_posts(workspace.model).filter(~pl.col("is_feed"))
    test, trained_on = posts.filter(split="test"), posts.filter(is_training_post(params))
    detector = workspace_detector(bundle, observed_prevalence(test))
    scores, manifest = score_curated(detector, test, shards), detector.manifest
    # TF-IDF is trained on the feed too, as the model was.
    rivals = {
        "tfidf": baselines.tfidf(all_posts.filter(is_training_post(params)), test),
        "majority": baselines.majority(trained_on, test),
    }
    measured = measure_bundle(detector, test, scores, rivals)
    metrics, new_posts = measured.metrics, measured.posts.filter(~pl.col("seen"))
    feed = all_posts.filter("is_feed", split="test")
    if len(feed := with_scores(feed, score_curated(detector, feed, shards)).drop_nulls("p_fake")):
        metrics.feed = measure_feed(feed, new_posts, manifest)
        metrics.by_share = measure_at_prevalences(new_posts.filter(label=1), feed, manifest)
    metrics.text_only |= posts["image"].count() < TEXT_ONLY * len(posts)
    metrics.like_training = _estimate_like_training(metrics, held_out, params)
    metrics.new_event, metrics.encoders = record.new_event, record.encoders
    report = Report(
        model=detector.model,
        posts=new_posts,
        metrics=metrics,
        about=_describe_model(manifest, workspace, params, all_posts.filter(is_training_post(params))),
        encoders=manifest.encoders,
        policy=manifest.policy,
        feed=feed,
        protocol=params.split.protocol,
        parameters=_shown_parameters(params),
        hidden=_measure_each_modality_alone(detector, new_posts.filter(case="both"), shards),
        mislabelled=len(find_mislabelled(read_parquet(workspace.grouped), held_out)),
    )
    return report, test.hstack(scores.select("p_fake", "verdict", "familiar"))


def _estimate_like_training(test: Metrics, held_out: pl.DataFrame, params: Params) -> Estimate:
    """Estimate the in-distribution AUC: on the test split if the protocol is `grouped`, otherwise out of fold."""
    if params.split.protocol == "grouped":
        familiar, interval = test.familiar_share or 0, test.intervals.get("auc")
        return Estimate(method="test_split", posts=test.posts, auc=test.auc, range=interval, familiar_share=familiar)
    familiar = len(held_out.filter("familiar")) / max(len(held_out), 1)
    return Estimate(method="held_out", posts=len(held_out), auc=measure_posts(held_out).auc, familiar_share=familiar)


def _describe_model(manifest: Manifest, workspace: Workspace, params: Params, training: pl.DataFrame) -> dict[str, str]:
    """Name the model and its data. The bundle gets a copy of this, so files are named without their folders."""
    trained_on, of_the_feed = training.filter(~pl.col("is_feed")), training["is_feed"].sum()
    first, last = trained_on.select(first=pl.min("created_at"), last=pl.max("created_at")).row(0)
    return {
        "Weights": f"{manifest.weights_revision}, by eanbs {version('eanbs')}",
        "Sources": ", ".join((workspace.root / source.path).resolve().name for source in params.sources),
        "Trained on": f"{len(trained_on):,} posts" + (f", dated {first:%Y-%m-%d} to {last:%Y-%m-%d}" if first else ""),
        **({"Feed": f"{of_the_feed:,} unlabelled posts"} if of_the_feed else {}),
    }


def _shown_parameters(params: Params) -> dict[str, object]:
    """Return the parameters that affect the model by dotted key, except the encoders' weights, listed elsewhere."""
    shown: dict[str, object] = {"seed": params.seed}
    for section in ("quality", "dedupe", "split", "text", "image", "model", "train"):
        shown |= {f"{section}.{key}": value for key, value in getattr(params, section).model_dump().items()}
    shown["split.file"] = params.split.file and Path(params.split.file).name
    shown["quality.placeholders"] = [Path(name).name for name in params.quality.placeholders]
    return {
        key: value for key, value in shown.items() if key not in ("text.encoder", "dedupe.encoder", "image.weights")
    }


def _measure_each_modality_alone(
    detector: Detector, whole: pl.DataFrame, shards: Shards
) -> dict[Case, ClassificationMetrics]:
    """Ablate each modality: rescore posts that have both without their picture, then without their own text."""
    if whole.is_empty():
        return {}
    parts: dict[Case, pl.DataFrame] = {
        "text": whole.with_columns(text=pl.Series(texts_with_words(whole)), image=None),
        "image": whole.with_columns(text=pl.lit("")),
    }
    measures: dict[Case, ClassificationMetrics] = {"both": measure_posts(whole)}
    for case, posts in parts.items():
        scored = score_curated(detector, posts, shards).with_columns(whole["label"])
        measures[case] = measure_posts(scored.drop_nulls("p_fake"))
    return measures
