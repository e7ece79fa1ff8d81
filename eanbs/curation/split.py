"""Assign each kept post to training, validation or test."""

import logging

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.cache import digest
from eanbs.config import SHARES, Params, Split
from eanbs.curation.ledger import KEPT, count_values, drop, tally
from eanbs.data.labels import require_both_labels
from eanbs.errors import EanbsError
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

UNITS = {"grouped": "group", "event": "event", "time": "created_at"}
"""What each protocol that draws a split keeps on one side."""
TOLERANCE = 0.03
"""How far a share may be from its aim without remark."""


def run(workspace: Workspace, params: Params) -> Summary:
    columns = ["row", "id", "key", "label", "event", "created_at", "split", "picture", "wording", "group"]
    rows = pl.read_parquet(workspace.grouped, columns=[*columns, "reason", "image_problem"])
    unit = UNITS.get(params.split.protocol)
    if unit:
        kept = rows.filter(KEPT)
        if 2 * kept[unit].null_count() > len(kept):
            hint = " Ingest says which dates it could not read." if unit == "created_at" else ""
            raise EanbsError(
                f"split.protocol `{params.split.protocol}` needs a readable `{unit}`, and most posts have none. "
                f"Add the column, or name it with --column {unit}=NAME.{hint}"
            )
        rows = drop(rows, pl.col(unit).is_null(), "no_date" if unit == "created_at" else "no_event")
    require_both_labels(rows.filter(KEPT)["label"].unique(), "kept post")
    posts = mark_seen(assign(rows.filter(KEPT), params.split))

    rows.select("id", kept=KEPT, reason="reason", image_problem="image_problem").write_parquet(workspace.ledger)
    posts.select("id", "label", "group", "event", "split", "key", "seen").write_parquet(workspace.splits)
    shares = {name: float((posts["split"] == name).sum() / len(posts)) for name in SHARES}
    summary = {**tally(rows), "posts": count_values(posts["split"]), "shares": shares}
    summary["test_copies_of_training"] = seen = len(posts.filter("seen", split="test"))
    if seen:
        log.warning("%d test posts are copies of training or validation posts. Metrics also leave them out.", seen)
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
        # The middle rank of a tie keeps the posts of one instant together.
        place = (pl.col("created_at").rank() - 0.5) / pl.len()
        later = pl.when(place < SHARES["train"] + SHARES["val"]).then(pl.lit("val")).otherwise(pl.lit("test"))
        return posts.with_columns(split=pl.when(place < SHARES["train"]).then(pl.lit("train")).otherwise(later))
    if split.protocol != "given":
        if split.protocol == "event" and posts["event"].n_unique() < 3:
            raise EanbsError("split.protocol `event` needs at least three events. Use `grouped`, or add events.")
        return _draw(posts, UNITS[split.protocol], split.seed, SHARES["test"], SHARES["val"])
    if (posts["split"] == "val").any():
        return posts
    share = SHARES["val"] / (SHARES["train"] + SHARES["val"])
    carved = _draw(posts.filter(split="train"), "group", split.seed, 0, share)
    return pl.concat([carved, posts.filter(split="test")]).sort("row")


def _draw(posts: pl.DataFrame, unit: str, seed: int, test: float, val: float) -> pl.DataFrame:
    units = posts.group_by(unit).agg(real=(pl.col("label") == 0).sum(), fake=(pl.col("label") == 1).sum())
    units = units.sort(pl.Series([digest(f"{seed} {name}".encode()) for name in units[unit]], dtype=pl.String))
    counts = units.select("real", "fake").to_numpy().astype(np.int64)
    sides = np.full(len(units), "train")
    # Test fills from one end of the order and validation from the other, so that growth in one never shifts the other.
    for name, share, step in (("test", test, 1), ("val", val, -1)):
        if share:
            free = np.flatnonzero(sides == "train")[::step]
            sides[free[_fill(counts[free], share * counts.sum(0), spare=2 if name == "test" else 1)]] = name
    placed = units.select(unit, split=pl.Series(sides, dtype=pl.String))
    return posts.drop("split").join(placed, on=unit, maintain_order="left").select(posts.columns)


def _fill(counts: NDArray[np.int64], quota: NDArray[np.float64], spare: int) -> NDArray[np.bool_]:
    """Which units, given as (real, fake) counts in their order, fill a quota of each label.

    At least `spare` units with each label are left for the sides that are still to fill.
    """
    taken = np.zeros(len(counts), bool)
    left = (counts > 0).sum(0).tolist()
    need = quota.tolist()

    def take(at: int, unit: list[int]) -> None:
        if all(not count or others > spare for count, others in zip(unit, left, strict=True)):
            taken[at] = True
            for label in (0, 1):
                need[label] -= unit[label]
                left[label] -= unit[label] > 0

    for at, (real, fake) in enumerate(counts.tolist()):
        if real <= need[0] + 0.5 and fake <= need[1] + 0.5:
            take(at, [real, fake])
    # What is left does not fit. Take the unit that comes closest, while that helps or a label is still absent.
    barred = taken.copy()
    while not barred.all():
        change = ((counts - need) ** 2).sum(1) - np.square(need).sum()
        absent = counts[taken].sum(0) == 0
        useful = ~barred & ((counts[:, absent] > 0).any(1) if absent.any() else change < 0)
        if not useful.any():
            break
        at = int(np.where(useful, change, np.inf).argmin())
        barred[at] = True
        take(at, counts[at].tolist())
    return taken


def mark_seen(posts: pl.DataFrame) -> pl.DataFrame:
    """`seen`: a copy of the post's picture or text lies in an earlier split, and so has shaped the model."""
    stage = pl.col("split").replace_strict({name: at for at, name in enumerate(SHARES)}, return_dtype=pl.Int8)
    earlier = (pl.col(copies).is_not_null() & (stage.min().over(copies) < stage) for copies in ("picture", "wording"))
    return posts.with_columns(seen=pl.any_horizontal(earlier))
