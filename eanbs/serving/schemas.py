"""The request and response schemas."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from eanbs.encoders.contents import Origin
from eanbs.fact_checks.matching import Match
from eanbs.metrics.records import Metrics
from eanbs.post import Case
from eanbs.scoring.detector import Score
from eanbs.serving.batcher import MAX_BATCH
from eanbs.verdicts import Thresholds

MAX_ID = 1024


class PostIn(BaseModel):
    # A misspelt field must not be scored as a missing one.
    model_config = ConfigDict(extra="forbid", val_json_bytes="base64", coerce_numbers_to_str=True)

    id: Annotated[str, Field(max_length=MAX_ID)] | None = None
    text: str | None = None
    image: bytes | None = Field(default=None, description="An image file's bytes, in base64.")


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    posts: list[PostIn] = Field(min_length=1, max_length=MAX_BATCH)


@dataclass(frozen=True)
class Scored(Score):
    id: str | None


class Explained(BaseModel):
    id: str | None
    model: str
    words: list[str]


@dataclass(frozen=True)
class Matched(Match):
    id: str | None
    rank: int


class Identity(BaseModel):
    model: str
    device: str
    precision: str
    data_revision: str
    encoders: dict[str, Origin]
    fake_share: float
    thresholds: dict[Case, Thresholds]
    notice: str | None = Field(description="Why no post can get the verdict `fake`, if that is so.")
    metrics: Metrics | None


class Message(BaseModel):
    detail: str
