"""The figures about a model, as `metrics.json`, the bundle's manifest and the server's `/model` give them."""

from typing import Literal

from pydantic import BaseModel

from eanbs.post import Case, Modality

HEADLINE = ("accuracy", "macro_f1", "auc", "average_precision")

Conclusion = Literal[
    "beats_tfidf", "level_with_tfidf", "below_tfidf", "beats_majority", "only_ranks", "too_few", "not_useful"
]


class Interval(BaseModel):
    """A 95% confidence interval, in which a group of copies is not counted as separate evidence."""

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
    fakes: int | None = None
    accuracy: float | None = None
    macro_f1: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    fake: LabelMeasures | None = None
    real: LabelMeasures | None = None


class AtBudget(BaseModel):
    """What reviewers find if they read the `posts` with the highest scores."""

    posts: int
    fakes: int
    precision: float
    recall: float | None
    threshold: float
    """The lowest score among those posts."""
    intervals: dict[str, Interval]


class SliceMeasures(Measures):
    """The figures of the posts that share one value of a column."""

    intervals: dict[str, Interval]
    read: int
    """The number of these posts that lie within the whole table's budget."""
    found: int
    """The number of fakes among those."""


class BaselineMeasures(Measures):
    at_budget: AtBudget | None = None
    each_image_once: Measures
    lead: dict[str, Interval]
    """How far the model is ahead of this baseline, in each of the headline figures."""


class VerdictMeasures(BaseModel):
    posts: int
    precision: float | None
    fakes: int | None = None
    """The number of these posts that are fake."""


class Verdicts(BaseModel):
    stated_precision: float
    fake_share: float | None = None
    """The verdicts were given for this share of fakes."""
    review_share: float
    fake: VerdictMeasures
    real: VerdictMeasures
    review: VerdictMeasures | None = None


HoldOut = Literal["events", "period", "topics"]
"""What stood in for a new event."""


class Estimate(BaseModel):
    """How well the model ranks one kind of post, and how that was found out."""

    method: Literal["test_split", "held_out"] | HoldOut
    posts: int
    auc: float | None
    range: Interval | None = None
    """For the test split this is the AUC's 95% interval. For events or topics it runs from the worst to the best."""
    familiar_share: float


class FeedMeasures(BaseModel):
    """How the model scores posts of the feed that it has not learnt from."""

    posts: int
    flagged_share: float
    """This share gets the verdict `fake` by default."""
    above_half_share: float
    above_half_interval: Interval | None = None
    auc: float | None
    """How well the labelled test fakes stand out from them. It says nothing of the feed's own fakes."""


class ShareMeasures(BaseModel):
    """What the verdict `fake` would achieve if this share of the posts were fakes like the labelled ones."""

    share: float
    precision: float | None
    recall: float
    review_share: float


Trial = Literal["posts", "stories", "feed"]
"""Pictures are tried on held-out posts, and on held-out fakes against the feed. Format 3 also has `stories`."""


class Gain(BaseModel):
    """The out-of-fold AUC of the posts that have both modalities, with their pictures and without."""

    auc: float
    auc_without: float
    range: Interval
    """That of the difference."""


class EncoderWorth(BaseModel):
    name: str
    modality: Modality
    operations: float
    """The arithmetic operations that it takes for one post."""
    gains: dict[Trial, Gain | None] = {}
    """A trial with too few posts has None."""
    runs: Literal["always", "picture_alone", "never"] = "always"


class Metrics(Measures):
    """All that is measured on labelled posts. Copies of training posts count only in `with_copies`.

    A bundle of format 1 lacks the fields that have a default, and counts the copies in every figure.
    """

    at_budget: AtBudget | None = None
    calibration_error: float | None
    intervals: dict[str, Interval]
    """There is one for each of the headline figures, if the posts have both labels."""
    baselines: dict[str, BaselineMeasures]
    conclusion: Conclusion
    verdicts: Verdicts
    with_copies: Measures | None = None
    each_image_once: Measures
    cases: dict[Case, Measures]
    by: dict[str, SliceMeasures] = {}
    """The figures for each value of the column that `eanbs evaluate --by` names."""
    text_only: bool
    familiar_share: float | None = None
    feed: FeedMeasures | None = None
    by_share: list[ShareMeasures] = []
    encoders: list[EncoderWorth] = []
    like_training: Estimate | None = None
    new_event: Estimate | None = None
    """It comes from the training posts alone, and is None if they are too few to hold a story out."""
