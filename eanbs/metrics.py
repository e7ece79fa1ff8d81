"""The figures about a model, as `metrics.json`, the bundle's manifest and the server's `/model` give them."""

from typing import Literal

from pydantic import BaseModel

from eanbs.post import Case

HEADLINE = ("accuracy", "macro_f1", "auc")

Conclusion = Literal["beats_tfidf", "level_with_tfidf", "below_tfidf", "too_few", "not_useful"]


class Interval(BaseModel):
    """The central 95% of a figure's values when the groups of posts are drawn again."""

    low: float
    high: float


class LabelMeasures(BaseModel):
    precision: float
    recall: float
    f1: float


class Measures(BaseModel):
    """How well `p_fake` fits some posts' labels, where a post counts as called fake from 0.5.

    A figure that the posts cannot define, such as the AUC of posts that are all real, is None.
    """

    posts: int
    accuracy: float | None = None
    macro_f1: float | None = None
    auc: float | None = None
    fake: LabelMeasures | None = None
    real: LabelMeasures | None = None


class BaselineMeasures(Measures):
    each_image_once: Measures
    lead: dict[str, Interval]
    """How far the model is ahead of this baseline, in each of the headline figures."""


class VerdictMeasures(BaseModel):
    posts: int
    precision: float | None


class Verdicts(BaseModel):
    stated_precision: float
    review_share: float
    fake: VerdictMeasures
    real: VerdictMeasures


class Metrics(Measures):
    """All that is measured on the test split."""

    calibration_error: float
    intervals: dict[str, Interval]
    """There is one for each of the headline figures."""
    baselines: dict[str, BaselineMeasures]
    conclusion: Conclusion
    verdicts: Verdicts
    without_copies: Measures
    each_image_once: Measures
    cases: dict[Case, Measures]
    text_only: bool
