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
_BESIDE_WEIGHTS = ["config.json", "tokenizer*", "vocab.*", "merges.txt", "special_tokens_map.json", "*.bpe.model"]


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

    An error mentions the parameter `key`. The hub is asked only for what its cache lacks, so a model does not change
    under a nightly job.
    """
    if (path := base / name).exists():
        if path.is_dir() and not (path / WEIGHTS).is_file():
            raise EanbsError(f"{path} has no {WEIGHTS}. Set {key} to a model that was saved as safetensors.")
        return Weights(path, path.name, _hash_files(path))
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name) or name.endswith(".safetensors"):
        raise EanbsError(f"{path} does not exist. Check {key}.")
    try:
        file = hub.try_to_load_from_cache(name, WEIGHTS, revision=revision)
        if not isinstance(file, str) or not Path(file).with_name("config.json").is_file():
            folder = hub.snapshot_download(name, revision=revision, allow_patterns=_BESIDE_WEIGHTS)
            # The weights come last, so that they mark a finished download.
            file = hub.hf_hub_download(name, WEIGHTS, revision=Path(folder).name)
    except (OSError, HFValidationError, hub.errors.EntryNotFoundError, httpx2.HTTPError) as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:120]
        raise EanbsError(
            f"Cannot download {name} from the Hugging Face hub ({cause})\n"
            f"Check the name and the connection, or set {key} to a local copy."
        ) from error
    return Weights(Path(file).parent, name, Path(file).parent.name)


def _hash_files(path: Path) -> str:
    total = hashlib.sha256()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
