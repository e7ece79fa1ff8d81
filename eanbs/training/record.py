"""Training's results for `export` and `evaluate`, stored beside the weights."""

from pathlib import Path

import polars as pl
from pydantic import BaseModel

from eanbs.curation.parquet import read_parquet
from eanbs.metrics.records import EncoderAblation, Estimate
from eanbs.verdicts import Policy

FIRST_FOLD = "first_fold"
"""The folder of a predictor made of the first fold's models alone, which never trained on that fold's posts."""


class TrainingRecord(BaseModel):
    policy: Policy
    new_event: Estimate | None
    encoders: list[EncoderAblation]

    def save(self, folder: Path, out_of_fold: pl.DataFrame) -> None:
        out_of_fold.write_parquet(folder / "out_of_fold.parquet")
        (folder / "record.json").write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "TrainingRecord":
        return cls.model_validate_json((folder / "record.json").read_bytes())


def out_of_fold_posts(folder: Path) -> pl.DataFrame:
    """Return each held-out post's row of the out-of-fold table, for the case in which the post came."""
    # The table has the case `both` first.
    return read_parquet(folder / "out_of_fold.parquet").unique("key", keep="first", maintain_order=True)
