"""Rows are never removed on the way to the split. A dropped one is given a reason."""

import polars as pl

KEPT = pl.col("reason").is_null()
IS_FEED = pl.col("reason").eq_missing("feed")
"""The sample of the feed travels with the labelled rows as far as `dedupe`, which takes it out."""


def drop(rows: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    """Give the rows that meet a condition a reason. A row that is already dropped keeps its first one."""
    return rows.with_columns(reason=pl.coalesce("reason", pl.when(condition).then(pl.lit(reason))))


def count_values(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.drop_nulls().value_counts().iter_rows()))


def tally(rows: pl.DataFrame) -> dict[str, object]:
    rows = rows.filter(~IS_FEED)
    return {"rows": len(rows), "kept": rows["reason"].null_count(), "dropped": count_values(rows["reason"])}
