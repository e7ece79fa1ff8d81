"""The stage `split`: assign each kept post to training, validation or test, stratified by label.

A unit is what must stay within one split: a group of near-duplicates, an event, or an instant.
"""

import logging

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.config import SHARES, Params, Split
from eanbs.curation.ledger import KEPT, count_values, drop, tally
from eanbs.curation.parquet import read_parquet
from eanbs.errors import ColumnOption, EanbsError
from eanbs.sources.roles.labels import require_both_labels
from eanbs.storage.hashing import digest
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

UNITS = {"grouped": "group", "event": "event", "time": "created_at"}
"""For each protocol that draws a split, the column whose values stay within one split."""
TOLERANCE = 0.03
"""How far a split's share may deviate from its target without a warning."""


def run(workspace: Workspace, params: Params) -> Summary:
    columns = ["row", "id", "key", "label", "event", "created_at", "split", "picture", "wording", "group"]
    rows = read_parquet(workspace.grouped, columns=[*columns, "reason", "image_problem"])
    unit = UNITS.get(params.split.protocol)
    if unit:
        kept = rows.filter(KEPT)
        if 2 * kept[unit].null_count() > len(kept):
            hint = " Ingest says which dates it could not read." if unit == "created_at" else ""
            raise EanbsError(
                f"split.protocol `{params.split.protocol}` needs a readable `{unit}`, and most posts have none. "
                "Add the column, or name it with ",
                ColumnOption(unit, "NAME"),
                f".{hint}",
            )
        rows = drop(rows, pl.col(unit).is_null(), "no_date" if unit == "created_at" else "no_event")
    require_both_labels(rows.filter(KEPT)["label"].unique(), "kept post")
    posts = mark_copies_of_earlier_splits(assign(rows.filter(KEPT), params.split))

    rows.select("id", kept=KEPT, reason="reason", image_problem="image_problem").write_parquet(workspace.ledger)
    posts.select("id", "label", "group", "event", "split", "key", "seen").write_parquet(workspace.splits)
    shares = {name: float((posts["split"] == name).sum() / len(posts)) for name in SHARES}
    summary = {**tally(rows), "posts": count_values(posts["split"]), "shares": shares}
    summary["test_copies_of_training"] = copies = len(posts.filter("seen", split="test"))
    if copies:
        log.warning("%d test posts are copies of training or validation posts. The metrics leave them out.", copies)
    if unit and any(abs(shares[name] - SHARES[name]) > TOLERANCE for name in SHARES):
        sizes = posts[unit].value_counts()["count"]
        summary["note"] = (
            f"The shares are {':'.join(f'{100 * share:.0f}' for share in shares.values())}, not 70:10:20: posts with "
            f"one `{unit}` stay together, there are {len(sizes):,} values, and the largest holds "
            f"{sizes.to_numpy().max() / len(posts):.0%} of the posts."
        )
        log.warning("%s", summary["note"])
    return summary


def assign(posts: pl.DataFrame, split: Split) -> pl.DataFrame:
    if split.protocol == "time":
        # Ties get their average rank, which keeps posts with the same timestamp in one split.
        place = (pl.col("created_at").rank() - 0.5) / pl.len()
        later = pl.when(place < SHARES["train"] + SHARES["val"]).then(pl.lit("val")).otherwise(pl.lit("test"))
        return posts.with_columns(split=pl.when(place < SHARES["train"]).then(pl.lit("train")).otherwise(later))
    if split.protocol != "given":
        if split.protocol == "event" and posts["event"].n_unique() < 3:
            raise EanbsError("split.protocol `event` needs at least three events. Use `grouped`, or add events.")
        return draw_split(posts, UNITS[split.protocol], split.seed, SHARES["test"], SHARES["val"])
    if (posts["split"] == "val").any():
        return posts
    share = SHARES["val"] / (SHARES["train"] + SHARES["val"])
    carved = draw_split(posts.filter(split="train"), "group", split.seed, 0, share)
    return pl.concat([carved, posts.filter(split="test")]).sort("row")


def mark_copies_of_earlier_splits(posts: pl.DataFrame) -> pl.DataFrame:
    """Add the leakage flag `seen`: an earlier split has a near-duplicate of the post's image or text."""
    stage = pl.col("split").replace_strict({name: at for at, name in enumerate(SHARES)}, return_dtype=pl.Int8)
    earlier = (pl.col(copies).is_not_null() & (stage.min().over(copies) < stage) for copies in ("picture", "wording"))
    return posts.with_columns(seen=pl.any_horizontal(earlier))


def draw_split(posts: pl.DataFrame, unit: str, seed: int, test_share: float, val_share: float) -> pl.DataFrame:
    """Set the column `split`, keeping each value of the column `unit` within one split."""
    units = posts.group_by(unit).agg(real=(pl.col("label") == 0).sum(), fake=(pl.col("label") == 1).sum())
    # Hash order is independent of row order, and adding units reassigns few existing ones.
    units = units.sort(pl.Series([digest(f"{seed} {name}".encode()) for name in units[unit]], dtype=pl.String))
    counts = units.select("real", "fake").to_numpy().astype(np.int64)
    sides = np.full(len(units), "train")

    # Test fills from one end of the order and validation from the other, so that growth in one never shifts the other.
    if test_share:
        sides[_choose_units(counts, test_share * counts.sum(0), later_splits=2)] = "test"
    free = np.flatnonzero(sides == "train")[::-1]
    sides[free[_choose_units(counts[free], val_share * counts.sum(0), later_splits=1)]] = "val"

    placed = units.select(unit, split=pl.Series(sides, dtype=pl.String))
    return posts.drop("split").join(placed, on=unit, maintain_order="left").select(posts.columns)


def _choose_units(counts: NDArray[np.int64], quota: NDArray[np.float64], later_splits: int) -> NDArray[np.bool_]:
    """Select one split's units. `counts` has each unit's real and fake counts, and `quota` the target counts."""
    side = _SplitFiller(counts, quota, later_splits)
    for unit, (real, fake) in enumerate(counts.tolist()):
        if real <= side.wanted[0] + 0.5 and fake <= side.wanted[1] + 0.5:
            side.take(unit)

    # No remaining unit fits within the quota, but one that overshoots may still reduce the error.
    tried = side.taken.copy()
    while (unit := side.most_helpful(~tried)) >= 0:
        tried[unit] = True
        side.take(unit)
    return side.taken


class _SplitFiller:
    """One split (test or validation) while it is being filled."""

    def __init__(self, counts: NDArray[np.int64], quota: NDArray[np.float64], later_splits: int) -> None:
        self.taken = np.zeros(len(counts), bool)
        self.wanted: list[float] = quota.tolist()
        """How many more real and fake posts it needs."""
        self._counts = counts
        self._later_splits = later_splits
        self._units_left: list[int] = (counts > 0).sum(0).tolist()

    def take(self, unit: int) -> None:
        """Take a unit, unless a split that is filled later would then lack one of the labels."""
        posts = self._counts[unit].tolist()
        labels = [label for label in (0, 1) if posts[label]]
        if all(self._units_left[label] > self._later_splits for label in labels):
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
