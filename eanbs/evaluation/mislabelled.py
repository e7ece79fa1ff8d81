"""List the posts that are likely to be mislabelled."""

from pathlib import Path

import polars as pl

from eanbs.curation.ledger import KEPT
from eanbs.storage.spreadsheets import BOM, csv_lines

_MIN_DISAGREEMENT = 0.85
"""A label is suspect if the out-of-fold probability of the other label is at least this."""


def find_mislabelled(rows: pl.DataFrame, held_out: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of grouped.parquet with suspect labels, the most suspect first.

    Test posts have no out-of-fold score, since correcting the test labels that a model disputes would bias its metrics.
    """
    rows = rows.filter(KEPT | (pl.col("reason") == "conflicting_labels"))
    rows = rows.join(held_out.select("key", "p_fake"), on="key", how="left")
    doubt = (pl.col("label") - pl.col("p_fake")).abs()
    is_outvoted = 2 * pl.len().over("group", "label") <= pl.len().over("group")
    causes = pl.concat_list(
        pl.when(~KEPT).then(pl.lit("a repeat has the other label")),
        pl.when(KEPT & is_outvoted).then(pl.lit("half or more of its group have the other label")),
        pl.when(doubt >= _MIN_DISAGREEMENT).then(pl.lit("the model disagrees")),
    ).list.drop_nulls()
    doubted = rows.with_columns(causes=causes, doubt=doubt).filter(pl.col("causes").list.len() > 0)
    doubted = doubted.sort(KEPT, -pl.col("causes").list.len().cast(int), -pl.col("doubt"), "key", "id", nulls_last=True)
    return doubted.select(
        "id",
        pl.col("label").replace_strict({1: "fake", 0: "real"}, return_dtype=pl.String),
        pl.col("p_fake").cast(pl.Float64).round(3),
        pl.col("causes").list.join(" and ").alias("cause"),
        pl.coalesce("group", "key"),
        "text",
    )


def write_mislabelled(table: pl.DataFrame, path: Path) -> None:
    path.write_bytes(BOM + csv_lines([table.columns, *table.iter_rows()]))
