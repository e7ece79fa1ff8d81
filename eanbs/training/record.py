"""What training learns about its own model, which the stage `evaluate` reports. It lies beside the weights."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from eanbs.metrics import EncoderWorth, Estimate

FIRST_FOLD = "first_fold"
"""This folder holds a predictor of the first fold's models alone, to which that fold's held-out posts are new."""

_ESTIMATE: TypeAdapter[Estimate | None] = TypeAdapter(Estimate | None)
_WORTHS = TypeAdapter(list[EncoderWorth])


@dataclass(frozen=True)
class TrainingRecord:
    held_out: pl.DataFrame
    """The `key`, `label`, `fold`, `p_fake` and `familiar` of each held-out post, by models that did not learn it."""
    new_event: Estimate | None
    encoders: list[EncoderWorth]

    def save(self, folder: Path) -> None:
        self.held_out.write_parquet(folder / "held_out.parquet")
        (folder / "new_event.json").write_bytes(_ESTIMATE.dump_json(self.new_event))
        (folder / "encoders.json").write_bytes(_WORTHS.dump_json(self.encoders))

    @classmethod
    def load(cls, folder: Path) -> "TrainingRecord":
        new_event = _ESTIMATE.validate_json((folder / "new_event.json").read_bytes())
        encoders = _WORTHS.validate_json((folder / "encoders.json").read_bytes())
        return cls(pl.read_parquet(folder / "held_out.parquet"), new_event, encoders)
