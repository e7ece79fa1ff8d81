"""Assign each kept post to training, validation or test."""

import logging

import polars as pl

from eanbs.config import SHARES, Params, Split
from eanbs.curation.drawing import draw_split
from eanbs.curation.ledger import KEPT, count_values, drop, tally
from eanbs.curation.parquet import read_parquet
from eanbs.errors import ColumnOption, EanbsError
from eanbs.sources.roles.labels import require_both_labels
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
