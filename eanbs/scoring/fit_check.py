"""Check without labels that a table's flag rate is plausible.

At prevalence s, a verdict with precision p can go to at most s / p of the posts. Near-duplicates count as one claim,
since one fake may be posted a million times.
"""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eanbs.errors import Option

_SIGNIFICANCE = 0.01
_MAX_HASHES = 500_000
"""Bounds memory. Past this many hashes the set is cleared, so a claim that goes on spreading counts once more."""


class FitCheck:
    """Tests a table's flag rate in two passes: `add` all of its rows, then `settle` them."""

    def __init__(self, share: float, precision: float) -> None:
        self._share, self._precision = share, precision
        self._known: set[int] = set()
        self.claims = self.flagged = 0

    def add(self, rows: pa.Table) -> None:
        for claim, verdict in zip(rows["claim"].to_pylist(), rows["verdict"].to_pylist(), strict=True):
            own = np.frombuffer(claim, np.uint64).tolist()
            if own and sum(each in self._known for each in own) < 2:
                self.claims, self.flagged = self.claims + 1, self.flagged + (verdict == "fake")
            if len(self._known) > _MAX_HASHES:
                self._known.clear()
            self._known.update(own)

    def settle(self, rows: pa.Table) -> pa.Table:
        """Return some rows as final scores, with their verdicts withheld if the model does not fit the table."""
        final = {name: rows[name] for name in rows.column_names if name != "claim"}
        if self.problem():
            final |= {"verdict": pa.repeat("review", len(rows)), "reason": pc.fill_null(rows["reason"], "poor_fit")}
        return pa.table(final)

    def problem(self) -> str | None:
        """Return the reason to withhold the verdicts, or None if the flag rate is plausible."""
        limit = self._share / self._precision
        if self.flagged <= limit * self.claims or _binomial_tail(self.flagged, self.claims, limit) > _SIGNIFICANCE:
            return None
        return (
            f"The model does not fit these posts, so its verdicts are withheld. It would call {self.flagged:,} of "
            f"{self.claims:,} distinct posts fake, and at most {limit:.1%} can rightly be where {self._share:.1%} of "
            "the posts are fake. Name a sample of the feed as `feed` in the workspace's params.yaml, and retrain. If "
            f"fakes are more common than that, state their share with {Option('fake-share')}."
        )


def _binomial_tail(count: int, trials: int, rate: float) -> float:
    """Return an upper bound on a binomial tail above the mean, by a geometric series from its first two terms."""
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    first = math.exp(ways + count * math.log(rate) + (trials - count) * math.log1p(-rate))
    return first / (1 - (trials - count) / (count + 1) * rate / (1 - rate))
