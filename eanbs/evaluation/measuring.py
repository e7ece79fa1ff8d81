"""Measure a bundle on labelled posts. The stage, the command and the release gate all do it here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.bundle import Manifest
from eanbs.curation.posts import raw_post
from eanbs.curation.shards import Shards
from eanbs.evaluation.summary import summarise
from eanbs.metrics.classification import measure, proportion_interval
from eanbs.metrics.records import FeedMetrics, Metrics, PrevalenceMetrics
from eanbs.post import case_of
from eanbs.runtime import chosen_device
from eanbs.scoring.detector import Detector
from eanbs.verdicts import DEFAULT_PREVALENCE, expected_prevalence

_CASE_OF_STATUS = {"ok": "both", "no_image": "text", "bad_image": "text", "no_text": "image"}
SHARES = (0.005, DEFAULT_PREVALENCE, 0.1, 0.3, 0.5)


@dataclass(frozen=True)
class Measured:
    posts: pl.DataFrame
    """The posts that the bundle could score, with its scores and each baseline's."""
    metrics: Metrics


def score_curated(detector: Detector, posts: pl.DataFrame, shards: Shards) -> pl.DataFrame:
    """Score a workspace's posts as `eanbs score` would."""
    raw = (raw_post(text, image, shards) for text, image in posts.select("text", "image").iter_rows())
    return pl.DataFrame(detector.score_chunk(raw))


def workspace_detector(bundle: Path, fake_share: float | None = None) -> Detector:
    """Return a detector for a workspace's own posts, which reuses their cached features."""
    return Detector.load(bundle, chosen_device(), fake_share=fake_share, lazy=True).sharing("features")


def with_scores(posts: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `p_fake`, `verdict`, `familiar` and `case` (the post's modalities)."""
    case = pl.col("status").replace_strict(_CASE_OF_STATUS, default=None, return_dtype=pl.String)
    return posts.hstack(scores.select("p_fake", "verdict", "familiar", case=case))


def observed_prevalence(posts: pl.DataFrame) -> float:
    """Return the prevalence of fakes among the labelled posts that are not `seen`, clipped away from 0 and 1."""
    labels = posts.filter(~pl.col("seen"))["label"].drop_nulls().to_numpy()
    return float(np.clip(labels.mean(), 0.001, 0.999)) if len(labels) else DEFAULT_PREVALENCE


def measure_bundle(
    detector: Detector,
    posts: pl.DataFrame,
    scores: pl.DataFrame,
    rivals: Mapping[str, NDArray[Any] | pl.Series],
    budget: int | None = None,
) -> Measured:
    """Evaluate a bundle's `scores` against the baselines in `rivals`, on the labelled posts that all of them scored.

    Each has a row per post. The baseline `majority` is always included, by default as the prevalence of fakes.
    """
    manifest = detector.manifest
    posts = with_scores(posts, scores).with_columns(**rivals).drop_nulls(["label", "p_fake", *rivals])
    if "majority" not in rivals:
        posts = posts.with_columns(majority=pl.mean("label"))
    names = list(dict.fromkeys([*rivals, "majority"]))
    text_only = "image" not in manifest.modalities
    metrics = summarise(posts, names, manifest.policy.verdict_precision, text_only, budget)
    metrics.verdicts.fake_share = expected_prevalence(detector.fake_share)
    new = posts.filter(~pl.col("seen"))
    metrics.by_share = measure_at_prevalences(new.filter(label=1), new.filter(label=0), manifest)
    return Measured(posts, metrics)


def measure_feed(feed: pl.DataFrame, labelled: pl.DataFrame, manifest: Manifest) -> FeedMetrics:
    """Measure the flag rate on held-out posts of the feed, and the AUC of the labelled fakes against them."""
    fakes = labelled.filter(label=1)["p_fake"].to_numpy()
    p_fake = np.concatenate([fakes, feed["p_fake"].to_numpy()])
    is_high = feed["p_fake"].to_numpy() >= 0.5
    return FeedMetrics(
        posts=len(feed),
        flagged_share=np.mean(_verdicts(feed, manifest, None) == "fake"),
        above_half_share=is_high.mean(),
        above_half_interval=proportion_interval(is_high, feed["group"].to_numpy()),
        auc=measure(np.repeat([1, 0], [len(fakes), len(feed)]), p_fake).auc,
    )


def measure_at_prevalences(fakes: pl.DataFrame, ordinary: pl.DataFrame, manifest: Manifest) -> list[PrevalenceMetrics]:
    """Estimate the verdicts' precision, recall and review rate at each prevalence in `SHARES`, by reweighting."""
    results = []
    for share in SHARES if len(fakes) and len(ordinary) else ():
        of_fakes, of_ordinary = _verdicts(fakes, manifest, share), _verdicts(ordinary, manifest, share)
        caught, false_alarms = share * np.mean(of_fakes == "fake"), (1 - share) * np.mean(of_ordinary == "fake")
        results.append(
            PrevalenceMetrics(
                share=share,
                precision=caught / (caught + false_alarms) if caught + false_alarms else None,
                recall=caught / share,
                review_share=share * np.mean(of_fakes == "review") + (1 - share) * np.mean(of_ordinary == "review"),
            )
        )
    return results


def _verdicts(posts: pl.DataFrame, manifest: Manifest, share: float | None) -> np.ndarray:
    thresholds, verdicts = manifest.policy.thresholds(share), []
    for came_with, p_fake, familiar in posts.select("case", "p_fake", "familiar").iter_rows():
        case = case_of(came_with != "image", came_with != "text", manifest.modalities)
        verdicts.append(thresholds[case].verdict(p_fake) if case and familiar is not False else "review")
    return np.array(verdicts)
