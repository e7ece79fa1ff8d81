"""How a workspace's stored features were made."""

from pathlib import Path

from pydantic import BaseModel

from eanbs.encoders.contents import Origin
from eanbs.model.features import Feature
from eanbs.preprocessing.inputs import InputFormat
from eanbs.runtime import Precision

WORD_WIDTH = 128


class FeatureDescription(BaseModel):
    format: InputFormat
    encoders: dict[str, Origin]
    operations: dict[str, float]
    precision: Precision
    features: tuple[Feature, ...]

    @classmethod
    def load(cls, folder: Path) -> "FeatureDescription":
        return cls.model_validate_json((folder / "description.json").read_bytes())

    def save(self, folder: Path) -> None:
        (folder / "description.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")
