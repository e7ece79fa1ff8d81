"""Metadata about the encoders in a folder, shared by bundles and indexes."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from eanbs.errors import EanbsError
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.preprocessing.inputs import InputFormat
from eanbs.runtime import Precision
from eanbs.storage.files import write_text
from eanbs.storage.hashing import hash_file


class Origin(BaseModel):
    name: str
    revision: str
    """The hub's commit, or a hash of local files."""


class Exported(BaseModel):
    """Measurements from the export of one encoder."""

    operations: float
    errors: dict[Precision, dict[str, float]]
    """The relative errors on the probes, for each lower precision that was exported."""


class Variant(BaseModel):
    """The encoders' quality at one precision. Score differences are relative to the precision used in training."""

    shipped: bool = True
    mean_difference: float = 0
    mean_shift: float = 0
    auc_loss: float = 0
    probe_errors: dict[str, float] = {}
    """Each output's relative error against fp32 on the probes, measured on the machine that exported."""


class Contents(BaseModel):
    inputs: InputFormat
    quality_filter: QualityFilter
    encoders: dict[str, Origin]
    """Each encoder's weights, by the name of its graph."""
    operations: dict[str, float] = {}
    """Each encoder's FLOPs for one probe input."""
    copy_encoder: Origin | None = None
    variants: dict[Precision, Variant] = {}
    files: dict[str, str] = {}
    """The XXH3-128 hash of each file."""

    def variant(self, precision: Precision) -> Variant:
        return self.variants.get(precision, Variant(shipped=precision == "fp32"))


class StoredContents(Contents):
    """Metadata of a folder that users keep. Its file is written last, so a folder without it is unfinished."""

    FILE: ClassVar[str]
    KIND: ClassVar[str]
    """What such a folder is called, with its article."""
    HOW_TO_MAKE: ClassVar[str]
    HOW_TO_MEND: ClassVar[str]
    NEWEST_FORMAT: ClassVar[int]

    format_version: int

    @classmethod
    def upgraded(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Upgrade the values of an earlier format, filling in what that format left implicit."""
        raise NotImplementedError

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / cls.FILE
        if not path.is_file():
            raise EanbsError(f"{folder} is not {cls.KIND}: it has no {cls.FILE}. {cls.HOW_TO_MAKE}")
        try:
            values = json.loads(path.read_bytes())
            if (version := values["format_version"]) > cls.NEWEST_FORMAT:
                raise EanbsError(f"{path} has format {version}, newer than this eanbs reads. Upgrade eanbs.")
            return cls.model_validate(cls.upgraded(values))
        except (ValueError, KeyError, TypeError) as error:
            raise EanbsError(f"{path} is damaged. {cls.HOW_TO_MEND}") from error

    def save(self, folder: Path) -> None:
        write_text(folder / self.FILE, self.model_dump_json(indent=1))

    def verify(self, folder: Path) -> None:
        def check(name: str) -> None:
            if not (path := folder / name).is_file():
                raise EanbsError(f"{path} is missing. {self.HOW_TO_MEND}")
            if hash_file(path) != self.files[name]:
                raise EanbsError(f"{path} is damaged: its hash is not the one in {self.FILE}. {self.HOW_TO_MEND}")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, self.files))
