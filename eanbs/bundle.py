"""The bundle: one folder with all that scoring needs, described by its manifest."""

from pathlib import Path
from typing import Any

from pydantic import Field

from eanbs.encoders.contents import Origin, StoredContents
from eanbs.metrics.records import Metrics
from eanbs.post import Case, Modality
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.storage.hashing import hash_file
from eanbs.verdicts import Policy, Thresholds

MANIFEST = "manifest.json"


class Manifest(StoredContents):
    FILE = MANIFEST
    KIND = "a bundle"
    HOW_TO_MAKE = "Name a workspace's bundle folder."
    HOW_TO_MEND = "Copy or export the bundle again."
    NEWEST_FORMAT = 4

    format_version: int = 4
    copy_encoder: Origin
    data_revision: str
    weights_revision: str | None = None
    """A hash of the trained weights, by which the workspace's report names the model. Format 1 has none."""
    modalities: list[Modality]
    """The modalities that the model was trained on. Any other is ignored."""
    image_beside_text: bool = True
    """If false, the image encoder runs only for a post without a text."""
    paired_encoders: tuple[str, ...] = ()
    """The text encoders that run only for a post that also has a picture."""
    policy: Policy
    thresholds: dict[Case, Thresholds]
    """The default thresholds of `policy`, for people who run model.onnx themselves."""
    thresholds_by_share: dict[str, dict[Case, Thresholds]] = Field(default={})
    """The same thresholds at several prevalences of fakes."""
    verdict_rule: str | None = None
    metrics: Metrics | None = None
    """None only in the draft bundle, while it is being evaluated."""
    profile: dict[str, dict[str, int]]
    """Histograms of the held-out posts' inputs: the reference for drift."""

    @property
    def knows_familiarity(self) -> bool:
        return self.format_version >= 2

    @property
    def reads_pictures(self) -> bool:
        """Tell whether the model uses images, which one trained on text alone does not."""
        return "image" in self.modalities

    def looks_at_picture(self, has_text: bool) -> bool:
        """Tell whether a post's pixels affect its score. Words read from a picture by OCR count as text."""
        return self.reads_pictures and (self.image_beside_text or not has_text)

    def seal(self, folder: Path) -> None:
        """Write the manifest, with the hash of every other file."""
        self.files = {path.name: hash_file(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST}
        self.save(folder)

    @classmethod
    def upgraded(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values["format_version"] == 2:
            inputs = values["inputs"]
            return values | {"inputs": inputs | {"cleaning": f"{inputs['cleaning']}-2", "rules": 1}}
        return _from_format_1(values) if values["format_version"] == 1 else values


def model_id(folder: Path) -> str:
    """Return the id that names a bundle in scores and releases. It covers every file, through the manifest's hashes."""
    return hash_file(folder / MANIFEST)[:12]


def _from_format_1(manifest: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a format 1 manifest, which left its cleaning and the inputs of its three possible encoders implicit."""
    formats = {
        "text": TokenFormat("tokenizer.json", "input_ids", "attention_mask"),
        "caption": TokenFormat("caption_tokenizer.json", "caption_ids", mask_name=None, lower_case=True),
        "image": manifest["inputs"]["pixels"] | {"draft": False},
    }
    encoders = {graph: formats[graph] for graph in manifest["encoders"]}
    inputs = {"cleaning": f"{manifest['inputs']['cleaning']}-1", "encoders": encoders}
    return manifest | {"inputs": inputs, "quality_filter": manifest["screen"]}
