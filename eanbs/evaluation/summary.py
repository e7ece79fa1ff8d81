"""From scored, labelled posts to a model's metrics."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from numpy.typing import NDArray

from eanbs.curation.folds import fewest_groups
from eanbs.measures import calibration_error, interval, leads, measure, resample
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
from eanbs.verdicts import Verdict

FEWEST_GROUPS = 5
"""Luck ranks fewer groups of a label perfectly, and resampling then shows no noise at all."""


def summarise(all_posts: pl.DataFrame, baselines: Sequence[str], stated_precision: float, text_only: bool) -> Metrics:
    """Measure posts that have the columns `p_fake`, `verdict`, `familiar` and `case`, and one for each baseline.

    A post that is marked `seen` copies a training post, so it counts only in `with_copies`.
    """
    posts = all_posts.filter(~pl.col("seen"))
    labels, p_fake, groups = (posts[column].to_numpy() for column in ("label", "p_fake", "group"))
    draws = resample(labels, p_fake, groups) if fewest_groups(posts) else {}
    measured = {name: _measure_baseline(posts, name) for name in baselines}
    over_tfidf = measured["tfidf"].lead if "tfidf" in measured else None
    own = measure_posts(posts)
    is_less_accurate = (own.accuracy or 0) < (measured["majority"].accuracy or 0)
    return Metrics(
        **dict(own),
        calibration_error=calibration_error(labels, p_fake),
        intervals={metric: interval(draws[metric]) for metric in HEADLINE if draws},
        baselines=measured,
        conclusion=conclude(measured["majority"].lead, over_tfidf, fewest_groups(posts), is_less_accurate),
        verdicts=_measure_verdicts(posts, stated_precision),
        with_copies=measure_posts(all_posts),
        each_image_once=each_image_once(posts, p_fake),
        cases={case: measure_posts(posts.filter(case=case)) for case in CASES},
        text_only=text_only,
        familiar_share=posts.select(pl.mean("familiar")).item(),
    )


def _measure_baseline(posts: pl.DataFrame, name: str) -> BaselineMeasures:
    labels, ours, theirs, groups = (posts[column].to_numpy() for column in ("label", "p_fake", name, "group"))
    return BaselineMeasures(
        **dict(measure(labels, theirs)),
        each_image_once=each_image_once(posts, theirs),
        lead=leads(labels, ours, theirs, groups) if fewest_groups(posts) else {},
    )


def measure_posts(posts: pl.DataFrame) -> Measures:
    return measure(posts["label"].to_numpy(), posts["p_fake"].to_numpy())


def each_image_once(posts: pl.DataFrame, p_fake: NDArray[Any]) -> Measures:
    """Measure the posts that have an image, where those that share an image file weigh one together."""
    shown = posts.with_columns(p_fake=p_fake).drop_nulls("image").with_columns(weight=1 / pl.len().over("image"))
    return measure(shown["label"].to_numpy(), shown["p_fake"].to_numpy(), shown["weight"].to_numpy())


def conclude(
    over_majority: dict[str, Interval],
    over_tfidf: dict[str, Interval] | None,
    fewest_groups: int,
    is_less_accurate: bool = False,
) -> Conclusion:
    """Judge a model by its leads. To be useful, it must rank better than chance and answer better than a constant."""
    if fewest_groups and min(over_majority["auc"].low, over_majority["macro_f1"].low) <= 0:
        return "not_useful"
    if fewest_groups < FEWEST_GROUPS:
        return "too_few"
    if is_less_accurate:
        return "only_ranks"
    if over_tfidf is None:
        return "beats_majority"
    if over_tfidf["auc"].low > 0:
        return "beats_tfidf"
    return "below_tfidf" if over_tfidf["auc"].high < 0 else "level_with_tfidf"


def _measure_verdicts(posts: pl.DataFrame, stated_precision: float) -> Verdicts:
    def measure_verdict(verdict: Verdict) -> VerdictMeasures:
        labels = posts.filter(verdict=verdict)["label"].to_numpy()
        has_precision = verdict != "review" and len(labels)
        precision = (labels == (verdict == "fake")).mean() if has_precision else None
        return VerdictMeasures(posts=len(labels), precision=precision, fakes=labels.sum())

    review = measure_verdict("review")
    return Verdicts(
        stated_precision=stated_precision,
        review_share=review.posts / max(len(posts), 1),
        fake=measure_verdict("fake"),
        real=measure_verdict("real"),
        review=review,
    )
