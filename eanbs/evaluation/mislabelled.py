"""List the posts whose labels deserve a second look."""

from pathlib import Path

import polars as pl

from eanbs.curation.ledger import KEPT
from eanbs.storage.spreadsheets import BOM, csv_lines

_DOUBT = 0.85
"""A label is doubted if a model that held the post out gives the other label this probability."""


def find_mislabelled(rows: pl.DataFrame, held_out: pl.DataFrame) -> pl.DataFrame:
    """Choose among the rows of grouped.parquet, and put the surest first.

    No test post has a held-out score, since mending the test labels that a model disputes would flatter the model.
    """
    rows = rows.filter(KEPT | (pl.col("reason") == "conflicting_labels"))
    rows = rows.join(held_out.select("key", "p_fake"), on="key", how="left")
    doubt = (pl.col("label") - pl.col("p_fake")).abs()
    is_outvoted = 2 * pl.len().over("group", "label") <= pl.len().over("group")
    causes = pl.concat_list(
        pl.when(~KEPT).then(pl.lit("a repeat has the other label")),
        pl.when(KEPT & is_outvoted).then(pl.lit("half or more of its group have the other label")),
        pl.when(doubt >= _DOUBT).then(pl.lit("the model disagrees")),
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
