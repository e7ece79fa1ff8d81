"""Give each post its content key, and drop exact duplicates."""

import polars as pl

from eanbs.curation.ledger import KEPT, drop
from eanbs.storage.hashing import post_key

PROTECTED = pl.col("protected")
"""Marks the rows of a predefined test split. They are never dropped, so that published figures stay comparable."""


def drop_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the column `key`, and keep one row of each key. Which row stays never depends on the rows' order."""
    keys = (post_key(text, image) for text, image in rows.select("text", "image").iter_rows())
    rows = rows.with_columns(key=pl.Series(keys, dtype=pl.String))
    rows = _share_details(_settle_labels(_best_row_first(rows)))
    earlier_rows = pl.int_range(pl.len()).over("key", KEPT)
    rows = drop(rows, (earlier_rows > 0) & ~PROTECTED, "repeat")
    # Protected rows may still share a key, so those after the first get a number.
    numbered_key = pl.when(KEPT & (earlier_rows > 0)).then(pl.format("{}-{}", "key", earlier_rows)).otherwise("key")
    return rows.with_columns(key=numbered_key).sort("key", "row")


def _best_row_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Put a protected row first, and otherwise the earliest. The other columns only break ties."""
    return rows.sort(~PROTECTED, "created_at", "event", "split", "label", "id", "text", nulls_last=True)


def _settle_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each key the label of the last source that has it. If that source gives it both labels, drop its rows."""
    kept = rows.filter(KEPT).select("key", "source", "label")
    in_last_source = kept.filter(pl.col("source") == pl.col("source").max().over("key"))
    last_labels = in_last_source.group_by("key").agg(last_label=pl.min("label"), disputed=pl.n_unique("label") > 1)
    rows = rows.join(last_labels, on="key", how="left", maintain_order="left")
    rows = rows.with_columns(label=pl.when(KEPT & ~pl.col("disputed")).then("last_label").otherwise("label"))
    return drop(rows, pl.col("disputed") & ~PROTECTED, "conflicting_labels").drop("last_label", "disputed")


def _share_details(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill a missing event or date from the first duplicate that has one."""
    details = pl.col("event", "created_at")
    return rows.with_columns(details.fill_null(details.drop_nulls().first().over("key")))
