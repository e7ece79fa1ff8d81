"""The bundle: one folder with all that scoring needs, described by its manifest."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from eanbs.encoders.origin import Origin
from eanbs.errors import EanbsError
from eanbs.hashing import hash_file
from eanbs.metrics import Metrics
from eanbs.post import Case, Modality
from eanbs.preprocessing.inputs import InputFormat
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.tokens import TokenFormat
from eanbs.verdicts import Policy, Thresholds

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
PROBES = "probes.npz"
"""This file holds a few generated inputs, with the encoders' outputs for them in full precision."""
PARITY = 1e-4
"""This is how far onnxruntime's `p_fake` may be from PyTorch's."""

Precision = Literal["fp32", "fp16", "int8"]
"""The type of number in which the encoders compute."""


def graph_path(folder: Path, name: str, precision: Precision = "fp32") -> Path:
    return folder / (f"{name}.onnx" if precision == "fp32" else f"{name}.{precision}.onnx")


class Variant(BaseModel):
    """How the encoders at a lower precision did on held-out posts."""

    shipped: bool
    mean_difference: float
    auc_loss: float
    probe_errors: dict[str, float]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    inputs: InputFormat
    quality_filter: QualityFilter
    encoders: dict[str, Origin]
    """Each encoder's weights, by the name of its graph."""
    copy_encoder: Origin
    data_revision: str
    weights_revision: str | None = None
    """A hash of the trained weights, by which the workspace's report names the model. Format 1 has none."""
    modalities: list[Modality]
    """The model learnt from these, and ignores any other."""
    policy: Policy
    thresholds: dict[Case, Thresholds]
    """These are what `policy` gives by default, for people who run model.onnx themselves."""
    metrics: Metrics
    profile: dict[str, dict[str, int]]
    """Counts that describe the held-out posts' inputs, against which drift is measured."""
    variants: dict[Precision, Variant] = {}
    files: dict[str, str] = {}
    """The XXH3-128 hash of every other file."""

    @property
    def knows_familiarity(self) -> bool:
        return self.format_version >= 2

    def seal(self, folder: Path) -> None:
        """Write the manifest. It comes last, so that a folder without one is known to be unfinished."""
        self.files = {path.name: hash_file(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST}
        (folder / MANIFEST).write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            raise EanbsError(f"{folder} is not a bundle: it has no {MANIFEST}. Name a workspace's bundle folder.")
        try:
            values = json.loads(path.read_bytes())
            if (version := values["format_version"]) > FORMAT_VERSION:
                raise EanbsError(f"{path} has format {version}, newer than this eanbs reads. Upgrade eanbs.")
            return cls.model_validate(_from_format_1(values) if version == 1 else values)
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise EanbsError(f"{path} is damaged. Copy or export the bundle again.") from error

    def verify(self, folder: Path) -> None:
        def check(name: str) -> None:
            if not (path := folder / name).is_file():
                raise EanbsError(f"{path} is missing. Copy or export the bundle again.")
            if hash_file(path) != self.files[name]:
                raise EanbsError(f"{path} is damaged: its hash is not the manifest's. Copy or export the bundle again.")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, self.files))


def model_id(folder: Path) -> str:
    """Return the id that names a bundle in scores and releases. It covers every file, through the manifest's hashes."""
    return hash_file(folder / MANIFEST)[:12]


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Spell out what format 1 left to the code: its cleaning, and the inputs of its three possible encoders."""
    formats = {
        "text": TokenFormat("tokenizer.json", "input_ids", "attention_mask"),
        "caption": TokenFormat("caption_tokenizer.json", "caption_ids", mask_name=None, lower_case=True),
        "image": manifest["inputs"]["pixels"] | {"draft": False},
    }
    encoders = {graph: formats[graph] for graph in manifest["encoders"]}
    inputs = {"cleaning": f"{manifest['inputs']['cleaning']}-1", "encoders": encoders}
    return manifest | {"inputs": inputs, "quality_filter": manifest["screen"]}
