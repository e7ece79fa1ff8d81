"""Measure a bundle on labelled posts. The stage, the command and the release gate all do it here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.bundle import Manifest
from eanbs.curation.posts import raw_post
from eanbs.curation.shards import Shards
from eanbs.evaluation.outlook import measure_shares
from eanbs.evaluation.summary import summarise
from eanbs.metrics.records import Metrics
from eanbs.scoring.columns import ROW_SCHEMA
from eanbs.scoring.scorer import Scorer
from eanbs.verdicts import DEFAULT_SHARE, expected_share

_CASE_OF_STATUS = {"ok": "both", "no_image": "text", "bad_image": "text", "no_text": "image"}


@dataclass(frozen=True)
class Measured:
    posts: pl.DataFrame
    """The posts that the bundle could score, with its scores and each baseline's."""
    metrics: Metrics


def score_curated(scorer: Scorer, posts: pl.DataFrame, shards: Shards) -> pl.DataFrame:
    """Score a workspace's posts as `eanbs score` would, reusing cached features."""
    scorer, parts = scorer.sharing("features"), [pl.DataFrame(ROW_SCHEMA.empty_table())]
    for part in posts.select("text", "image").iter_slices(512):
        parts.append(pl.DataFrame(scorer([raw_post(text, image, shards) for text, image in part.rows()])))
    return pl.concat(parts)


def with_scores(posts: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `p_fake`, `verdict`, `familiar` and `case` (the post's modalities)."""
    case = pl.col("status").replace_strict(_CASE_OF_STATUS, default=None, return_dtype=pl.String)
    return posts.hstack(scores.select("p_fake", "verdict", "familiar", case=case))


def share_of_fakes(posts: pl.DataFrame) -> float:
    """Return the prevalence of fakes among the labelled posts that are not `seen`, clipped away from 0 and 1."""
    labels = posts.filter(~pl.col("seen"))["label"].drop_nulls().to_numpy()
    return float(np.clip(labels.mean(), 0.001, 0.999)) if len(labels) else DEFAULT_SHARE


def measure_bundle(
    scorer: Scorer,
    posts: pl.DataFrame,
    scores: pl.DataFrame,
    rivals: Mapping[str, NDArray[Any] | pl.Series],
    budget: int | None = None,
) -> Measured:
    """Evaluate a bundle's `scores` against the baselines in `rivals`, on the labelled posts that all of them scored.

    Each has a row per post. The baseline `majority` is always included, by default as the prevalence of fakes.
    """
    manifest = Manifest.load(scorer.bundle)
    posts = with_scores(posts, scores).with_columns(**rivals).drop_nulls(["label", "p_fake", *rivals])
    if "majority" not in rivals:
        posts = posts.with_columns(majority=pl.mean("label"))
    names = list(dict.fromkeys([*rivals, "majority"]))
    text_only = "image" not in manifest.modalities
    metrics = summarise(posts, names, manifest.policy.verdict_precision, text_only, budget)
    metrics.verdicts.fake_share, new = expected_share(scorer.fake_share), posts.filter(~pl.col("seen"))
    metrics.by_share = measure_shares(new.filter(label=1), new.filter(label=0), manifest)
    return Measured(posts, metrics)
