"""From a probability to `fake`, `real` or `review`, by what held-out predictions support."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from eanbs.errors import EanbsError
from eanbs.post import CASES, Case

Verdict = Literal["fake", "real", "review"]

BINS = 200
MAX_MISSED = 0.1
"""At most this share of the held-out fakes may lie under the threshold of `real`."""
_Z = 1.0
"""A precision counts as supported if it holds one standard error below what was observed."""


class Tally(BaseModel):
    """The weight of the held-out posts in each of `BINS` equal steps of `p_fake`. It names no post."""

    real: list[float]
    fake: list[float]

    @classmethod
    def count(cls, labels: NDArray[Any], p_fake: NDArray[Any], weights: NDArray[Any]) -> "Tally":
        sums = (np.histogram(p_fake, BINS, (0, 1), weights=weights * (labels == label))[0] for label in (0, 1))
        real, fake = (each.round(3).tolist() for each in sums)
        return cls(real=real, fake=fake)


class Thresholds(BaseModel):
    """A threshold is None if the held-out posts support that verdict nowhere."""

    real_below: float | None = None
    fake_from: float | None = None

    def verdict(self, p_fake: float, familiar: bool | None = True) -> Verdict:
        """Give a post its verdict. `familiar` is None for a bundle of format 1, which cannot tell."""
        if familiar is False:
            return "review"
        if self.fake_from is not None and p_fake >= self.fake_from:
            return "fake"
        return "real" if self.real_below is not None and p_fake < self.real_below else "review"


class Policy(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)

    verdict_precision: float = Field(alias="precision")
    held_out: dict[Case, Tally]
    """A case that the model was not trained for is absent, and always goes to review."""

    def thresholds(self, fake_share: float | None = None) -> dict[Case, Thresholds]:
        """Find each case's thresholds. The share of fakes that a feed is expected to have can only tighten them."""
        if fake_share is not None and not 0 < fake_share < 1:
            raise EanbsError(f"The share of fakes must lie between 0 and 1, as in 0.02, not {fake_share}.")
        return {case: self._fit(self.held_out.get(case), fake_share) for case in CASES}

    def _fit(self, tally: Tally | None, fake_share: float | None) -> Thresholds:
        if tally is None or not sum(tally.fake) or not sum(tally.real):
            return Thresholds()
        real, fake = np.array(tally.real), np.array(tally.fake)
        shift = 1.0 if fake_share is None else fake_share / (1 - fake_share) * real.sum() / fake.sum()
        from_top = _bins_covered(fake[::-1], real[::-1], min(1, shift), self.verdict_precision)
        # Where fakes are rare, `real` is precise even if it clears every one of them. So its misses are limited too.
        few_missed = int((fake.cumsum() <= MAX_MISSED * fake.sum()).sum())
        from_bottom = _bins_covered(real[:few_missed], fake[:few_missed], min(1, 1 / shift), self.verdict_precision)
        return Thresholds(
            real_below=from_bottom / BINS if from_bottom else None, fake_from=1 - from_top / BINS if from_top else None
        )


def _bins_covered(right: NDArray[np.float64], wrong: NDArray[np.float64], shift: float, precision: float) -> int:
    """Count the bins, from the surest on, that a verdict can cover. `shift` multiplies the odds that it is right."""
    count = np.maximum((right + wrong).cumsum(), 1)
    observed = right.cumsum() / count
    # The lower end of Wilson's interval.
    margin = _Z * np.sqrt(observed * (1 - observed) / count + _Z**2 / (4 * count**2))
    low = (observed + _Z**2 / (2 * count) - margin) / (1 + _Z**2 / count)
    supported = low * shift >= precision * (low * shift + 1 - low)
    # Sure posts must not carry along others that are more likely wrong than right.
    edge = 1 - np.arange(1, len(right) + 1) / BINS
    supported &= edge * shift >= 1 - edge
    return int(np.flatnonzero(supported).max(initial=-1)) + 1
