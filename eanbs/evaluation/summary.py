"""Compute a model's metrics from scored, labelled posts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.curation.folds import groups_per_label
from eanbs.metrics.classification import (
    argsort_descending,
    at_budget,
    bootstrap,
    calibration_error,
    interval,
    measure,
    measure_posts,
    paired_differences,
)
from eanbs.metrics.records import (
    HEADLINE,
    BaselineMetrics,
    ClassificationMetrics,
    Conclusion,
    Interval,
    Metrics,
    SliceMetrics,
    VerdictMetrics,
    Verdicts,
)
from eanbs.post import CASES
from eanbs.verdicts import Verdict

MIN_GROUPS_PER_LABEL = 5
"""With fewer groups per label, a perfect ranking can be chance, and the bootstrap then has zero variance."""


def summarise(
    all_posts: pl.DataFrame,
    baselines: Sequence[str],
    stated_precision: float,
    text_only: bool,
    budget: int | None = None,
) -> Metrics:
    """Measure posts that have the columns `p_fake`, `verdict`, `familiar` and `case`, and one for each baseline.

    A post that is marked `seen` copies a training post, so it counts only in `with_copies`.
    The budget is by default a tenth of the posts.
    """
    posts = all_posts.filter(~pl.col("seen"))
    labels, p_fake, groups = (posts[column].to_numpy() for column in ("label", "p_fake", "group"))
    budget = budget or max(len(posts) // 10, 1)
    measured = {name: _measure_baseline(posts, name, budget) for name in baselines}
    over_tfidf = measured["tfidf"].lead if "tfidf" in measured else None
    own = measure_posts(posts)
    is_less_accurate = (own.accuracy or 0) < (measured["majority"].accuracy or 0)
    return Metrics(
        **dict(own),
        calibration_error=calibration_error(labels, p_fake),
        at_budget=at_budget(labels, p_fake, groups, budget),
        intervals=_intervals(posts),
        baselines=measured,
        conclusion=conclude(measured["majority"].lead, over_tfidf, groups_per_label(posts), is_less_accurate),
        verdicts=_measure_verdicts(posts, stated_precision),
        with_copies=measure_posts(all_posts),
        each_image_once=each_image_once(posts, p_fake),
        cases={case: measure_posts(posts.filter(case=case)) for case in CASES},
        text_only=text_only,
        familiar_share=posts.select(pl.mean("familiar")).item(),
    )


def _intervals(posts: pl.DataFrame) -> dict[str, Interval]:
    if not groups_per_label(posts):
        return {}
    draws = bootstrap(*(posts[column].to_numpy() for column in ("label", "p_fake", "group")))
    return {metric: interval(draws[metric]) for metric in HEADLINE}


def _measure_baseline(posts: pl.DataFrame, name: str, budget: int) -> BaselineMetrics:
    labels, ours, theirs, groups = (posts[column].to_numpy() for column in ("label", "p_fake", name, "group"))
    measures = measure(labels, theirs)
    lead = paired_differences(labels, ours, theirs, groups) if groups_per_label(posts) else {}
    if ((theirs < 0) | (theirs > 1)).any():  # Such scores rank the posts, but 0.5 is not their threshold.
        measures = measures.model_copy(update=dict.fromkeys(("accuracy", "macro_f1", "fake", "real")))
        lead = {metric: each for metric, each in lead.items() if getattr(measures, metric) is not None}
    return BaselineMetrics(
        **dict(measures),
        at_budget=at_budget(labels, theirs, groups, budget) if name != "majority" else None,
        each_image_once=each_image_once(posts, theirs),
        lead=lead,
    )


def measure_slices(posts: pl.DataFrame, column: str, budget: int, most: int) -> dict[str, SliceMetrics]:
    """Measure the posts with each of a column's `most` commonest values, the commonest first."""
    posts = posts.with_columns(is_read=np.argsort(argsort_descending(posts["p_fake"].to_numpy())) < budget)
    parts = posts.drop_nulls(column).sort(column).partition_by(column, as_dict=True)
    return {
        value: SliceMetrics(
            **dict(measure_posts(part)),
            intervals=_intervals(part) if groups_per_label(part) >= MIN_GROUPS_PER_LABEL else {},
            read=len(part.filter("is_read")),
            found=len(part.filter("is_read", label=1)),
        )
        for (value,), part in sorted(parts.items(), key=lambda item: -len(item[1]))[:most]
    }


def each_image_once(posts: pl.DataFrame, p_fake: NDArray[Any]) -> ClassificationMetrics:
    """Compute metrics on the posts with an image, weighted so that each distinct image file counts once."""
    shown = posts.with_columns(p_fake=p_fake).drop_nulls("image").with_columns(weight=1 / pl.len().over("image"))
    return measure(shown["label"].to_numpy(), shown["p_fake"].to_numpy(), shown["weight"].to_numpy())


def conclude(
    over_majority: dict[str, Interval],
    over_tfidf: dict[str, Interval] | None,
    groups_per_label: int,
    is_less_accurate: bool = False,
) -> Conclusion:
    """Grade a model by its paired differences from the baselines. To be useful, it must rank better than chance."""
    if groups_per_label < MIN_GROUPS_PER_LABEL:
        return "too_few"
    if over_majority["auc"].low <= 0:
        return "not_useful"
    if is_less_accurate or over_majority["macro_f1"].low <= 0:
        return "only_ranks"
    if over_tfidf is None:
        return "beats_majority"
    if over_tfidf["auc"].low > 0:
        return "beats_tfidf"
    return "below_tfidf" if over_tfidf["auc"].high < 0 else "level_with_tfidf"


def _measure_verdicts(posts: pl.DataFrame, stated_precision: float) -> Verdicts:
    def measure_verdict(verdict: Verdict) -> VerdictMetrics:
        labels = posts.filter(verdict=verdict)["label"].to_numpy()
        has_precision = verdict != "review" and len(labels)
        precision = (labels == (verdict == "fake")).mean() if has_precision else None
        return VerdictMetrics(posts=len(labels), precision=precision, fakes=labels.sum())

    review = measure_verdict("review")
    return Verdicts(
        stated_precision=stated_precision,
        review_share=review.posts / max(len(posts), 1),
        fake=measure_verdict("fake"),
        real=measure_verdict("real"),
        review=review,
    )
