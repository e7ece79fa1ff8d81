"""From a probability to `fake`, `real` or `review`, by what held-out predictions support."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from eanbs.errors import EanbsError, Option
from eanbs.post import CASES, Case

Verdict = Literal["fake", "real", "review"]
Reason = Literal["unscorable", "unfamiliar", "picture_alone", "no_threshold", "uncertain", "poor_fit"]
"""Why a post has the verdict `review`."""

DEFAULT_SHARE = 0.02
"""This share of a feed is expected to be fake, unless the user states another."""
BINS = 200
MAX_MISSED = 0.1
"""At most this share of the held-out fakes may lie under the threshold of `real`."""
_Z = 1.0
"""A precision counts as supported if it holds one standard error below what was observed."""
_EDGES = 1 - np.arange(1, BINS + 1) / BINS
"""The lowest probability that a verdict has in each bin, from the surest bin on."""

Weights = NDArray[np.float64]


def expected_share(stated: float | None) -> float:
    if stated is not None and not 0 < stated < 1:
        raise EanbsError(f"The share of fakes must lie between 0 and 1, as in 0.02, not {stated}.")
    return stated or DEFAULT_SHARE


class Tally(BaseModel):
    """The weight of the held-out posts in each of `BINS` equal steps of `p_fake`. It names no post."""

    real: list[float]
    fake: list[float]
    feed: list[float] = []
    """These are the posts of an unlabelled sample of the feed."""

    @classmethod
    def count(cls, labels: NDArray[Any], p_fake: NDArray[Any], weights: NDArray[Any], is_feed: Any = False) -> "Tally":
        kinds = np.where(is_feed, 2, labels)
        sums = (np.histogram(p_fake, BINS, (0, 1), weights=weights * (kinds == kind))[0] for kind in range(3))
        real, fake, feed = (each.round(3).tolist() for each in sums)
        return cls(real=real, fake=fake, feed=feed if any(feed) else [])


class Thresholds(BaseModel):
    """A threshold is None if the held-out posts support that verdict nowhere."""

    real_below: float | None = None
    fake_from: float | None = None

    def verdict(self, p_fake: float) -> Verdict:
        if self.fake_from is not None and p_fake >= self.fake_from:
            return "fake"
        return "real" if self.real_below is not None and p_fake < self.real_below else "review"


class Policy(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    verdict_precision: float = Field(alias="precision")
    held_out: dict[Case, Tally]
    """A case that the model was not trained for is absent, and always goes to review."""
    familiar: dict[Case, Tally] = {}
    """The familiar ones among the held-out posts, which alone get verdicts. Formats 1 and 2 do not tell them apart."""
    clearable: float = 1.0
    """`real` may clear at most this share of the feed, which is what the labelled posts alone would let it."""
    trusts_pictures: bool = False
    """Held-out stories have shown that a post with only a picture can be given a verdict."""

    def thresholds(self, fake_share: float | None = None) -> dict[Case, Thresholds]:
        """Find each case's thresholds, for a feed with this share of fakes."""
        share, found = expected_share(fake_share), dict.fromkeys(CASES, Thresholds())
        for case, all_posts in self.held_out.items():
            if case != "image" or self.trusts_pictures:
                found[case] = fit_thresholds(
                    self.familiar.get(case, all_posts), all_posts, share, self.verdict_precision, self.clearable
                )
        return found

    def reason(self, case: Case, p_fake: float, thresholds: Thresholds) -> Reason:
        """Say why a familiar post lies outside both thresholds."""
        if case == "image" and not self.trusts_pictures:
            return "picture_alone"
        nearer = thresholds.fake_from if p_fake >= 0.5 else thresholds.real_below
        return "no_threshold" if nearer is None else "uncertain"

    def why_no_fake(self, fake_share: float | None) -> str | None:
        """Say so if no post can get the verdict `fake`."""
        if any(each.fake_from is not None for each in self.thresholds(fake_share).values()):
            return None
        if self.held_out.keys() == {"image"} and not self.trusts_pictures:
            return "No post can get a verdict, since held-out stories support none for a picture alone. Sort by p_fake."
        has_feed = any(tally.feed for tally in self.held_out.values())
        return (
            f"No post can get the verdict fake. Where {expected_share(fake_share):.1%} of the posts are fake, the "
            f"held-out posts support no threshold with a precision of {self.verdict_precision:.0%}. Sort by p_fake, "
            f"label more posts, or train with a {'larger ' * has_feed}sample of the feed (eanbs init --feed). "
            f"If fakes are more common than that, state their share with {Option('fake-share')}."
        )


def fit_thresholds(
    familiar: Tally, all_posts: Tally, share: float, precision: float, clearable: float = 1
) -> Thresholds:
    real, fake = np.array(familiar.real), np.array(familiar.fake)
    if not real.any() or not fake.any():
        return Thresholds()
    # A stated share can only make a verdict stricter than the labelled posts' own share does.
    own_odds, odds = sum(all_posts.fake) / sum(all_posts.real), share / (1 - share)
    from_top = _bins_covered(_supports_fake(familiar, all_posts, min(odds, own_odds), precision))
    # Where fakes are rare, `real` is precise even if it clears every one of them. So its misses are limited too.
    shift, few_missed = min(1, own_odds / odds), fake.cumsum() <= MAX_MISSED * fake.sum()
    if familiar.feed:
        few_missed &= np.cumsum(familiar.feed) <= clearable * sum(familiar.feed) + 1e-6
    from_bottom = _bins_covered(
        few_missed & _is_likely(shift) & _is_precise(real.cumsum(), fake.cumsum(), shift, precision)
    )
    return Thresholds(
        real_below=from_bottom / BINS if from_bottom else None, fake_from=1 - from_top / BINS if from_top else None
    )


def _supports_fake(familiar: Tally, all_posts: Tally, odds: float, precision: float) -> NDArray[np.bool_]:
    """Tell for each bin, from the top, whether the verdict `fake` may reach down to it at these odds of a fake."""
    fakes, reals, feed = sum(all_posts.fake), sum(all_posts.real), sum(all_posts.feed)
    fake, real = np.cumsum(familiar.fake[::-1]), np.cumsum(familiar.real[::-1])
    supported = _is_precise(fake, real, odds * reals / fakes, precision)
    if feed:
        flagged = np.cumsum((familiar.feed or [0.0] * BINS)[::-1])
        # The feed's many posts can give the certainty that the labelled ones are too few for, if those do not disagree.
        # For that, each of them that is flagged counts as a false alarm, and an unfamiliar one shows nothing.
        agrees = _is_precise(fake, real, 1, precision) & _is_precise(fake, real, odds * reals / fakes, precision, z=0)
        supported |= agrees & _is_precise(fake, flagged, odds * flagged[-1] / fakes, precision)
        # In any case, no more of the feed may be flagged than its expected fakes can explain.
        supported &= precision * flagged / feed <= odds / (1 + odds) * fake / fakes
    return supported & _is_likely(odds * (reals + feed) / fakes)


def _is_precise(right: Weights, wrong: Weights, shift: float, precision: float, z: float = _Z) -> NDArray[np.bool_]:
    """Compare the lower end of Wilson's interval with a precision. `shift` multiplies the odds of being right."""
    count = np.maximum(right + wrong, 1)
    observed = right / count
    margin = z * np.sqrt(observed * (1 - observed) / count + z**2 / (4 * count**2))
    low = (observed + z**2 / (2 * count) - margin) / (1 + z**2 / count)
    return low * shift >= precision * (low * shift + 1 - low)


def _is_likely(shift: float) -> NDArray[np.bool_]:
    """Sure posts must not carry along others that are more likely wrong than right."""
    return _EDGES * shift >= 1 - _EDGES - 1e-9


def _bins_covered(supported: NDArray[np.bool_]) -> int:
    return int(np.flatnonzero(supported).max(initial=-1)) + 1
