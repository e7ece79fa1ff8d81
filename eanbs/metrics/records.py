"""A model's metrics, as `metrics.json`, the bundle's manifest and the server's `/model` give them."""

from typing import Literal

from pydantic import BaseModel

from eanbs.post import Case, Modality

HEADLINE = ("accuracy", "macro_f1", "auc", "average_precision")

Conclusion = Literal[
    "beats_tfidf", "level_with_tfidf", "below_tfidf", "beats_majority", "only_ranks", "too_few", "not_useful"
]


class Interval(BaseModel):
    """A 95% confidence interval that allows for the dependence within groups of near-duplicates."""

    low: float
    high: float


class ClassMetrics(BaseModel):
    precision: float
    recall: float
    f1: float


class ClassificationMetrics(BaseModel):
    """Classification metrics of `p_fake`, at a threshold of 0.5.

    A metric that is undefined, such as the AUC of posts that are all real, is None.
    """

    posts: int
    fakes: int | None = None
    accuracy: float | None = None
    macro_f1: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    fake: ClassMetrics | None = None
    real: ClassMetrics | None = None


class TopKMetrics(BaseModel):
    """Precision and recall at k, where k is the review budget, `posts`."""

    posts: int
    fakes: int
    precision: float
    recall: float | None
    threshold: float
    """The lowest score among those posts."""
    intervals: dict[str, Interval]


class SliceMetrics(ClassificationMetrics):
    """The metrics of the posts that share one value of a column."""

    intervals: dict[str, Interval]
    read: int
    """The number of these posts that rank within the whole table's review budget."""
    found: int
    """The number of fakes among those."""


class BaselineMetrics(ClassificationMetrics):
    at_budget: TopKMetrics | None = None
    each_image_once: ClassificationMetrics
    lead: dict[str, Interval]
    """The interval of the model's metric minus this baseline's, for each headline metric."""


class VerdictMetrics(BaseModel):
    posts: int
    precision: float | None
    fakes: int | None = None
    """The number of these posts that are fake."""


class Verdicts(BaseModel):
    stated_precision: float
    fake_share: float | None = None
    """The prevalence of fakes that the verdicts assumed."""
    review_share: float
    fake: VerdictMetrics
    real: VerdictMetrics
    review: VerdictMetrics | None = None


HoldOut = Literal["events", "period", "topics"]
"""What was held out to simulate a new event."""


class Estimate(BaseModel):
    """An estimate of the AUC on one kind of post, with its method."""

    method: Literal["test_split", "held_out"] | HoldOut
    posts: int
    auc: float | None
    range: Interval | None = None
    """The AUC's 95% interval for the test split, or its minimum and maximum over held-out events or topics."""
    familiar_share: float


class FeedMetrics(BaseModel):
    """The model's scores on held-out posts of the feed."""

    posts: int
    flagged_share: float
    """The share that gets the verdict `fake` at the default thresholds."""
    above_half_share: float
    above_half_interval: Interval | None = None
    auc: float | None
    """The AUC of the labelled test fakes against these posts. It says nothing of the feed's own fakes."""


class PrevalenceMetrics(BaseModel):
    """Projected metrics of the verdicts at this prevalence, if the fakes are like the labelled ones."""

    share: float
    precision: float | None
    recall: float
    review_share: float


AblationSet = Literal["posts", "stories", "feed"]
"""The image ablation's test sets: held-out posts, and held-out fakes against the feed. Format 3 adds `stories`."""


class AucGain(BaseModel):
    """The out-of-fold AUC of the posts that have both modalities, with their pictures and without."""

    auc: float
    auc_without: float
    range: Interval
    """The 95% interval of the difference."""


class EncoderAblation(BaseModel):
    name: str
    modality: Modality
    operations: float
    """FLOPs for one post."""
    gains: dict[AblationSet, AucGain | None] = {}
    """A trial with too few posts has None."""
    runs: Literal["always", "picture_alone", "never"] = "always"


class Metrics(ClassificationMetrics):
    """All metrics on labelled posts. Near-duplicates of training posts count only in `with_copies`.

    A bundle of format 1 lacks the fields that have a default, and counts the near-duplicates in every metric.
    """

    at_budget: TopKMetrics | None = None
    calibration_error: float | None
    intervals: dict[str, Interval]
    """One for each headline metric, if the posts have both labels."""
    baselines: dict[str, BaselineMetrics]
    conclusion: Conclusion
    verdicts: Verdicts
    with_copies: ClassificationMetrics | None = None
    each_image_once: ClassificationMetrics
    cases: dict[Case, ClassificationMetrics]
    by: dict[str, SliceMetrics] = {}
    """The metrics for each value of the column that `eanbs evaluate --by` names."""
    text_only: bool
    familiar_share: float | None = None
    feed: FeedMetrics | None = None
    by_share: list[PrevalenceMetrics] = []
    encoders: list[EncoderAblation] = []
    like_training: Estimate | None = None
    new_event: Estimate | None = None
    """Estimated from the training posts alone. None if they are too few to hold out an event."""
