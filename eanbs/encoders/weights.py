"""Find pretrained weights, on the Hugging Face hub or on disk, and say exactly which they are."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub.errors import HFValidationError

from eanbs.errors import EanbsError

WEIGHTS = "model.safetensors"
_FILES = [WEIGHTS, "config.json", "tokenizer*", "vocab.*", "merges.txt", "special_tokens_map.json", "*.bpe.model"]

PINNED = {
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7": "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google-bert/bert-base-chinese": "8f23c25b06e129b6c986331a13d8d025a92cf0ea",
}
"""The commit of each model that a recipe names, so that every machine gets the same weights."""


@dataclass(frozen=True)
class Weights:
    path: Path
    """A folder, or a lone safetensors file."""
    name: str
    revision: str
    """The hub's commit, or a hash of the local files."""

    @property
    def is_from_hub(self) -> bool:
        return self.path.name == self.revision


def find_weights(name: str, base: Path, key: str, revision: str | None = None) -> Weights:
    """Find the weights that `name` means, which is a path from `base` or a name on the hub.

    An error mentions the parameter `key`.
    """
    if (path := base / name).exists():
        if path.is_dir() and not (path / WEIGHTS).is_file():
            raise EanbsError(f"{path} has no {WEIGHTS}. Set {key} to a model that was saved as safetensors.")
        return Weights(path, path.name, _hash_files(path))
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name) or name.endswith(".safetensors"):
        raise EanbsError(f"{path} does not exist. Check {key}.")
    try:
        revision = revision or PINNED.get(name) or _commit_in_use(name)
        folder = Path(hub.snapshot_download(name, revision=revision, allow_patterns=_FILES))
        if not (folder / WEIGHTS).is_file():
            raise FileNotFoundError(f"it has no {WEIGHTS}")
    except (OSError, HFValidationError, hub.errors.EntryNotFoundError, httpx2.HTTPError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:120]
        raise EanbsError(
            f"Cannot download {name} from the Hugging Face hub ({cause})\n"
            f"Check the name and the connection, or set {key} to a local copy."
        ) from error
    return Weights(folder, name, folder.name)


def _commit_in_use(name: str) -> str | None:
    """Return the locally cached commit, if any, so that an unpinned model does not change under a nightly job."""
    file = hub.try_to_load_from_cache(name, WEIGHTS)
    return Path(file).parent.name if isinstance(file, str) else None


def _hash_files(path: Path) -> str:
    total = hashlib.sha256()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
