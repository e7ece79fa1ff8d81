"""Read Parquet with Polars' globbing off, so that a path may contain square brackets."""

from pathlib import Path

import polars as pl


def scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False)  # noqa: TID251


def read_parquet(path: Path, columns: list[str] | None = None) -> pl.DataFrame:
    return scan_parquet(path).select(columns or pl.all()).collect()
