"""Make an index of fact-checks, with the encoders that it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from eanbs.config import Dedupe, Text
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.table import COPY_ENCODER, ENTAILMENT, TEXT_ENCODER
from eanbs.encoders.weights import find_weights
from eanbs.errors import EanbsError
from eanbs.fact_checks.index import UNFINISHED, IndexManifest, add_fact_checks, upgrade_files
from eanbs.fact_checks.reading import read_files
from eanbs.storage.files import claim_folder, reporting_a_full_disk
from eanbs_export.encoders.storing import store_encoders

TEXT_WEIGHTS = Text().encoder
"""The coefficients of matching are fitted to this encoder."""
COPY_WEIGHTS = Dedupe().encoder
ENTAILMENT_WEIGHTS = str(ENTAILMENT.repository)
_PAIR_TOKENS = 160


def build_index(
    sources: Sequence[Path], folder: Path, keep_others: bool = True, columns: Mapping[str, str] | None = None
) -> int:
    """Add fact-checks to an index, which is created if missing, and return how many it then has."""
    files = [file for source in sources for file in read_files(source, columns or {})]
    if not any(checks for _, checks in files):
        raise EanbsError(f"{', '.join(map(str, sources))} holds no fact-check with a claim.")
    if not (folder / IndexManifest.FILE).exists():
        claim_folder(folder, "index")
    with FileLock(folder / ".lock"), reporting_a_full_disk(folder):
        (folder / UNFINISHED).touch()
        if not (folder / IndexManifest.FILE).exists():
            _store_encoders(folder)
        upgrade_files(folder)
        if ENTAILMENT.name not in IndexManifest.load(folder).encoders:
            _add_entailment(folder)
        count = add_fact_checks(folder, files, keep_others)
        (folder / UNFINISHED).unlink()
    return count


def _store_encoders(folder: Path) -> None:
    text = Pretrained(TEXT_ENCODER, find_weights(TEXT_WEIGHTS, folder, "HF_HUB_CACHE"), Text().max_tokens)
    copies = Pretrained(COPY_ENCODER, find_weights(COPY_WEIGHTS, folder, "HF_HUB_CACHE"))
    # Matching runs on the CPU, so an index needs no fp16.
    IndexManifest(**dict(store_encoders(folder, [text, copies], reads_words=True, precisions=["int8"]))).save(folder)


def _add_entailment(folder: Path) -> None:
    """Add the model that confirms matches, to a new index or to one of an earlier release."""
    model = Pretrained(ENTAILMENT, find_weights(ENTAILMENT_WEIGHTS, folder, "HF_HUB_CACHE"), _PAIR_TOKENS)
    description = IndexManifest.load(folder)
    added = store_encoders(folder, [model], precisions=["int8"])
    description.inputs.encoders.update(added.inputs.encoders)
    description.encoders |= added.encoders
    description.operations |= added.operations
    description.files |= added.files
    for precision, variant in added.variants.items():
        description.variants.setdefault(precision, variant).probe_errors |= variant.probe_errors
    description.save(folder)
