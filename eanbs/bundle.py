"""The bundle: one folder with all that scoring needs, described by its manifest."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import xxhash
from pydantic import BaseModel, ValidationError

from eanbs.errors import EanbsError
from eanbs.preprocessing.images import Screen
from eanbs.preprocessing.inputs import InputFormat
from eanbs.verdicts import Case, Policy, Thresholds

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
PROBES = "probes.npz"
"""A few generated inputs, with the encoders' outputs in full precision."""
COPIES = "copies"
"""The graph that finds copies of pictures. Scores do not depend on it."""
PARITY = 1e-4
"""How far onnxruntime's `p_fake` may be from PyTorch's."""

Precision = Literal["fp32", "fp16", "int8"]


def graph_path(folder: Path, name: str, precision: Precision = "fp32") -> Path:
    return folder / (f"{name}.onnx" if precision == "fp32" else f"{name}.{precision}.onnx")


class Variant(BaseModel):
    """How the encoders at a lower precision did on validation posts."""

    shipped: bool
    mean_difference: float
    auc_loss: float
    probe_errors: dict[str, float]


class Origin(BaseModel):
    name: str
    revision: str
    """The hub's commit, or a hash of local files."""


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    inputs: InputFormat
    screen: Screen
    encoders: dict[str, Origin]
    """By the name of each one's graph."""
    data_revision: str
    modalities: list[Case]
    """Those that the model learnt. It ignores another."""
    policy: Policy
    thresholds: dict[Case, Thresholds]
    """What `policy` gives for the held-out share of fakes, for those who run model.onnx themselves."""
    metrics: dict[str, Any]
    profile: dict[str, dict[str, int]] = {}
    """Counts that describe the held-out posts' inputs."""
    copy_encoder: Origin | None = None
    variants: dict[Precision, Variant] = {}
    files: dict[str, str] = {}
    """The XXH3-128 hash of every other file."""

    def seal(self, folder: Path) -> None:
        """Written last, so that a folder without it is known to be unfinished."""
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
            return cls.model_validate(values)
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
    """Names a bundle in scores and releases. The manifest holds every other file's hash."""
    return hash_file(folder / MANIFEST)[:12]


def hash_file(path: Path) -> str:
    """Guards against damage, not forgery. It is many times faster than SHA-256, and every start pays for it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
