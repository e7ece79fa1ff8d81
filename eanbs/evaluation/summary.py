"""From scored, labelled posts to a model's metrics."""

from typing import Any

import polars as pl
from numpy.typing import NDArray

from eanbs.evaluation.measures import calibration_error, interval, measure, resample
from eanbs.metrics import (
    HEADLINE,
    BaselineMeasures,
    Conclusion,
    Interval,
    Measures,
    Metrics,
    VerdictMeasures,
    Verdicts,
)
from eanbs.post import CASES

BASELINES = ("majority", "tfidf")
_FEWEST_GROUPS = 5
"""Luck ranks fewer groups of a label perfectly, and resampling then shows no noise at all."""


def summarise(posts: pl.DataFrame, stated_precision: float, text_only: bool) -> Metrics:
    """Measure posts that have the columns `p_fake`, `verdict` and `case`, and a column for each baseline."""
    labels, p_fake, groups = (posts[column].to_numpy() for column in ("label", "p_fake", "group"))
    draws = resample(labels, p_fake, groups)
    baselines = {}
    for name in BASELINES:
        their_p_fake = posts[name].to_numpy()
        their_draws = resample(labels, their_p_fake, groups)
        baselines[name] = BaselineMeasures(
            **dict(measure(labels, their_p_fake)),
            each_image_once=each_image_once(posts, their_p_fake),
            lead={metric: interval(draws[metric] - their_draws[metric]) for metric in HEADLINE},
        )
    fewest_groups = min(posts.filter(label=label)["group"].n_unique() for label in (0, 1))
    return Metrics(
        **dict(measure_posts(posts)),
        calibration_error=calibration_error(labels, p_fake),
        intervals={metric: interval(draws[metric]) for metric in HEADLINE},
        baselines=baselines,
        conclusion=conclude(baselines["majority"].lead, baselines["tfidf"].lead, fewest_groups),
        verdicts=_measure_verdicts(posts, stated_precision),
        without_copies=measure_posts(posts.filter(~pl.col("seen"))),
        each_image_once=each_image_once(posts, p_fake),
        cases={case: measure_posts(posts.filter(case=case)) for case in CASES},
        text_only=text_only,
    )


def measure_posts(posts: pl.DataFrame) -> Measures:
    return measure(posts["label"].to_numpy(), posts["p_fake"].to_numpy())


def each_image_once(posts: pl.DataFrame, p_fake: NDArray[Any]) -> Measures:
    """Measure the posts that have an image, where those that share an image file weigh one together."""
    shown = posts.with_columns(p_fake=p_fake).drop_nulls("image").with_columns(weight=1 / pl.len().over("image"))
    return measure(shown["label"].to_numpy(), shown["p_fake"].to_numpy(), shown["weight"].to_numpy())


def conclude(over_majority: dict[str, Interval], over_tfidf: dict[str, Interval], fewest_groups: int) -> Conclusion:
    """Judge a model by its leads. To be useful, it must rank better than chance and answer better than a constant."""
    if min(over_majority["auc"].low, over_majority["macro_f1"].low) <= 0:
        return "not_useful"
    if fewest_groups < _FEWEST_GROUPS:
        return "too_few"
    if over_tfidf["auc"].low > 0:
        return "beats_tfidf"
    return "below_tfidf" if over_tfidf["auc"].high < 0 else "level_with_tfidf"


def _measure_verdicts(posts: pl.DataFrame, stated_precision: float) -> Verdicts:
    def measure_verdict(verdict: str, right_label: int) -> VerdictMeasures:
        is_right = posts.filter(verdict=verdict)["label"].to_numpy() == right_label
        return VerdictMeasures(posts=len(is_right), precision=is_right.mean() if len(is_right) else None)

    return Verdicts(
        stated_precision=stated_precision,
        review_share=len(posts.filter(verdict="review")) / len(posts),
        fake=measure_verdict("fake", 1),
        real=measure_verdict("real", 0),
    )
