"""Track dropped rows. No row is removed before the split: a dropped one is marked with a reason code."""

import polars as pl

KEPT = pl.col("reason").is_null()
IS_FEED = pl.col("reason").eq_missing("feed")
"""The sample of the feed travels with the labelled rows as far as `dedupe`, which takes it out."""


def drop(rows: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    """Mark the rows that meet `condition` as dropped. A row that is already dropped keeps its first reason."""
    return rows.with_columns(reason=pl.coalesce("reason", pl.when(condition).then(pl.lit(reason))))


def count_values(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.drop_nulls().value_counts().iter_rows()))


def tally(rows: pl.DataFrame) -> dict[str, object]:
    rows = rows.filter(~IS_FEED)
    return {"rows": len(rows), "kept": rows["reason"].null_count(), "dropped": count_values(rows["reason"])}
