"""Map a probability to `fake`, `real` or `review`, with thresholds fitted to the out-of-fold predictions."""

from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from eanbs.errors import EanbsError, Option
from eanbs.post import CASES, Case

Verdict = Literal["fake", "real", "review"]
Reason = Literal["unscorable", "unfamiliar", "picture_alone", "no_threshold", "uncertain", "poor_fit"]
"""Why a post has the verdict `review`."""

DEFAULT_PREVALENCE = 0.02
"""The assumed prevalence of fakes in a feed, unless the user states another."""
RULE = (
    "A post's case is both, text or image: what it has of `modalities`. With none, or if the output `familiar` is 0, "
    "the verdict is review. Otherwise take that case's thresholds: fake if p_fake >= fake_from, else real if "
    "p_fake < real_below, else review. A threshold of null is never met."
)
"""Stored in the manifest, for people who run its graph themselves."""
BINS = 200
_EDGES = 1 - np.arange(1, BINS + 1) / BINS
"""The lower edge of each bin, as the probability of the verdict's class, in descending order."""

Counts = NDArray[np.float64]


def expected_prevalence(stated: float | None) -> float:
    if stated is not None and not 0 < stated < 1:
        raise EanbsError(f"The share of fakes must lie between 0 and 1, as in 0.02, not {stated}.")
    return stated or DEFAULT_PREVALENCE


def wilson_upper_bound(successes: Any, trials: float, confidence: float) -> Any:
    """Return Wilson's one-sided upper bound on a proportion. The counts may be weighted."""
    z = NormalDist().inv_cdf(confidence)
    spread = z * np.sqrt(successes * np.maximum(trials - successes, 0) / max(trials, 1e-9) + z**2 / 4)
    return (successes + z**2 / 2 + spread) / (trials + z**2)


class ScoreHistograms(BaseModel):
    """Histograms of the out-of-fold `p_fake`, in `BINS` equal bins. A group of near-duplicates counts once."""

    real: list[float]
    fake: list[float]
    feed: list[float] = []
    """The histogram of an unlabelled sample of the feed."""

    @classmethod
    def count(
        cls, labels: NDArray[Any], p_fake: NDArray[Any], weights: NDArray[Any], is_feed: Any = False
    ) -> "ScoreHistograms":
        kinds = np.where(is_feed, 2, labels)
        sums = (np.histogram(p_fake, BINS, (0, 1), weights=weights * (kinds == kind))[0] for kind in range(3))
        real, fake, feed = (each.round(3).tolist() for each in sums)
        return cls(real=real, fake=fake, feed=feed if any(feed) else [])


class Thresholds(BaseModel):
    """Decision thresholds on `p_fake`. One is None if no value meets the policy on the held-out posts."""

    real_below: float | None = None
    fake_from: float | None = None

    def verdict(self, p_fake: float) -> Verdict:
        if self.fake_from is not None and p_fake >= self.fake_from:
            return "fake"
        return "real" if self.real_below is not None and p_fake < self.real_below else "review"


class Policy(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    verdict_precision: float = Field(alias="precision")
    confidence: float = 0.95
    max_missed: float = 0.1
    """The highest miss rate allowed: the share of familiar, held-out fakes under the threshold of `real`."""
    clearable: float = 1.0
    """The largest share of the feed's familiar posts that may lie under the threshold of `real`."""
    held_out: dict[Case, ScoreHistograms]
    """A case that the model was not trained for is absent, and always goes to review."""
    familiar: dict[Case, ScoreHistograms] = {}
    """The same for familiar posts, which alone get verdicts. Formats 1 and 2 do not tell them apart."""

    def thresholds(self, fake_share: float | None = None) -> dict[Case, Thresholds]:
        """Return each case's thresholds at this prevalence of fakes. None means that no prevalence was stated."""
        expected_prevalence(fake_share)
        # Another story's picture often passes as familiar, so only an image-only model judges a picture alone.
        judged = self.held_out.keys() - {"image"} or {"image"} & self.held_out.keys()
        return {case: self._fit(case, fake_share) if case in judged else Thresholds() for case in CASES}

    def reason(self, case: Case, p_fake: float, thresholds: Thresholds) -> Reason:
        """Return the reason for `review`, for a familiar post that meets neither threshold."""
        if case == "image" and self.held_out.keys() != {"image"}:
            return "picture_alone"
        nearer = thresholds.fake_from if p_fake >= 0.5 else thresholds.real_below
        return "no_threshold" if nearer is None else "uncertain"

    def why_no_fake(self, fake_share: float | None) -> str | None:
        """Return the reason and the remedy if no post can get the verdict `fake`, and otherwise None."""
        if any(each.fake_from is not None for each in self.thresholds(fake_share).values()):
            return None
        has_feed = any(tally.feed for tally in self.held_out.values())
        if fake_share is None and not has_feed:
            return (
                f"No post can get the verdict fake until you state the share of fakes with {Option('fake-share')}, "
                "or train with a sample of the feed. Meanwhile, sort by p_fake."
            )
        more = "more posts of the feed, or none if it holds fakes like the labelled" if has_feed else "more labels"
        return (
            f"No post can get the verdict fake. Where {expected_prevalence(fake_share):.1%} of the posts are fake, no "
            f"threshold has a false positive rate that is surely low enough for a precision of "
            f"{self.verdict_precision:.0%}. Sort by p_fake, or train with {more}."
        )

    def _fit(self, case: Case, stated_share: float | None) -> Thresholds:
        everyone, familiar = self.held_out[case], self.familiar.get(case, self.held_out[case])
        fake, real, feed = (np.array(each or [0.0] * BINS) for each in (familiar.fake, familiar.real, familiar.feed))
        if not fake.any() or not real.any():
            return Thresholds()
        share = expected_prevalence(stated_share)
        all_fakes = sum(everyone.fake)
        all_reals = sum(everyone.real)
        # The rates below are conditional on a familiar post, so the prior odds of a fake must be too.
        odds = share / (1 - share) * (fake.sum() / all_fakes) / (real.sum() / all_reals)
        # Prior-shift correction: this factor converts the odds of `p_fake` to the expected prevalence.
        shift = share / (1 - share) * (all_reals + sum(everyone.feed)) / all_fakes

        negatives = feed if everyone.feed else real
        false_positive_rate = np.maximum(self._upper_bound(negatives[::-1]), _rate(real[::-1]))
        flagged = _count_bins(self._is_supported(odds * _rate(fake[::-1]), false_positive_rate, shift))
        if not everyone.feed and stated_share is None:
            flagged = 0  # Labelled real posts are seldom like a feed's, so `fake` needs a feed or a stated share.

        # At low prevalence, `real` is precise even if it clears every fake, so the miss rate is capped too.
        few_missed = (_rate(fake) <= self.max_missed) & (feed.cumsum() <= self.clearable * feed.sum() + 1e-6)
        cleared = _count_bins(few_missed & self._is_supported(_rate(real) / odds, self._upper_bound(fake), 1 / shift))
        return Thresholds(
            real_below=cleared / BINS if cleared else None, fake_from=1 - flagged / BINS if flagged else None
        )

    def _upper_bound(self, counts: Counts) -> Counts:
        """Return Wilson's upper bound on the cumulative rate at each bin."""
        return wilson_upper_bound(counts.cumsum(), counts.sum(), self.confidence)

    def _is_supported(self, right: Counts, wrong: Counts, shift: float) -> NDArray[np.bool_]:
        """Tell which bins are valid thresholds, given a verdict's cumulative rates of true and false positives."""
        is_precise = right >= self.verdict_precision * (right + wrong)
        # Require a prevalence-adjusted probability of at least 0.5 at the threshold itself.
        is_likely = _EDGES * shift >= 1 - _EDGES - 1e-9
        return is_precise & is_likely


def _count_bins(is_supported: NDArray[np.bool_]) -> int:
    return int(np.flatnonzero(is_supported).max(initial=-1)) + 1


def _rate(counts: Counts) -> Counts:
    """Return the cumulative share of the posts at each bin."""
    return counts.cumsum() / counts.sum()
