"""Draw a grouped split that is stratified by label.

A unit is what must stay within one split: a group of near-duplicates, or an event.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.storage.hashing import digest


def draw_split(posts: pl.DataFrame, unit: str, seed: int, test_share: float, val_share: float) -> pl.DataFrame:
    """Set the column `split`, keeping each value of the column `unit` within one split."""
    units = posts.group_by(unit).agg(real=(pl.col("label") == 0).sum(), fake=(pl.col("label") == 1).sum())
    # Hash order is independent of row order, and adding units reassigns few existing ones.
    units = units.sort(pl.Series([digest(f"{seed} {name}".encode()) for name in units[unit]], dtype=pl.String))
    counts = units.select("real", "fake").to_numpy().astype(np.int64)
    sides = np.full(len(units), "train")

    # Test fills from one end of the order and validation from the other, so that growth in one never shifts the other.
    if test_share:
        sides[_choose_units(counts, test_share * counts.sum(0), later_sides=2)] = "test"
    free = np.flatnonzero(sides == "train")[::-1]
    sides[free[_choose_units(counts[free], val_share * counts.sum(0), later_sides=1)]] = "val"

    placed = units.select(unit, split=pl.Series(sides, dtype=pl.String))
    return posts.drop("split").join(placed, on=unit, maintain_order="left").select(posts.columns)


def _choose_units(counts: NDArray[np.int64], quota: NDArray[np.float64], later_sides: int) -> NDArray[np.bool_]:
    """Select one split's units. `counts` has each unit's real and fake counts, and `quota` the target counts."""
    side = _Side(counts, quota, later_sides)
    for unit, (real, fake) in enumerate(counts.tolist()):
        if real <= side.wanted[0] + 0.5 and fake <= side.wanted[1] + 0.5:
            side.take(unit)

    # No remaining unit fits within the quota, but one that overshoots may still reduce the error.
    tried = side.taken.copy()
    while (unit := side.most_helpful(~tried)) >= 0:
        tried[unit] = True
        side.take(unit)
    return side.taken


class _Side:
    """One split (test or validation) while it is being filled."""

    def __init__(self, counts: NDArray[np.int64], quota: NDArray[np.float64], later_sides: int) -> None:
        self.taken = np.zeros(len(counts), bool)
        self.wanted: list[float] = quota.tolist()
        """How many more real and fake posts it needs."""
        self._counts = counts
        self._later_sides = later_sides
        self._units_left: list[int] = (counts > 0).sum(0).tolist()

    def take(self, unit: int) -> None:
        """Take a unit, unless a split that is filled later would then lack one of the labels."""
        posts = self._counts[unit].tolist()
        labels = [label for label in (0, 1) if posts[label]]
        if all(self._units_left[label] > self._later_sides for label in labels):
            self.taken[unit] = True
            for label in labels:
                self.wanted[label] -= posts[label]
                self._units_left[label] -= 1

    def most_helpful(self, available: NDArray[np.bool_]) -> int:
        """Return the unit that most reduces the squared error from the quota, or -1 if none helps.

        While the split lacks a label, any unit with that label helps, however large it is.
        """
        change_in_error = ((self._counts - self.wanted) ** 2).sum(1) - np.square(self.wanted).sum()
        lacking = self._counts[self.taken].sum(0) == 0
        helps = (self._counts[:, lacking] > 0).any(1) if lacking.any() else change_in_error < 0
        if not (available & helps).any():
            return -1
        return int(np.where(available & helps, change_in_error, np.inf).argmin())
