"""Put encoders' files into a folder: from the per-user cache, or by exporting them if it lacks them."""

import json
import logging
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

import onnxruntime

from eanbs.cache import DiskCache
from eanbs.config import Quality
from eanbs.encoders import probes
from eanbs.encoders.contents import Contents, Variant
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.runtime import Precision, remove_graphs
from eanbs.encoders.table import COPY_ENCODER
from eanbs.files import scratch_folder
from eanbs.hashing import digest, hash_file
from eanbs.preprocessing.inputs import InputFormat
from eanbs.preprocessing.picture_words import store_models
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.text import Cleaning
from eanbs.source_code import code_hash

log = logging.getLogger(__name__)

_EXPORTING = (
    *(f"eanbs_export.encoders.{name}" for name in ("exporting", "graphs", "rewriting", "int8", "fp16", "samples")),
    "eanbs.encoders.loading",
    "eanbs.encoders.narrow",
    probes.__name__,
)
"""These modules decide an encoder's files, together with its loader."""
_ERRORS = "errors.json"
_USUAL_FILTER = QualityFilter(Quality().min_side)


def store_encoders(
    folder: Path,
    encoders: Sequence[Pretrained],
    cleaning: Cleaning = "light",
    quality_filter: QualityFilter = _USUAL_FILTER,
    reads_words: bool = False,
    precisions: Collection[Precision] = ("int8", "fp16"),
) -> Contents:
    """Write the encoders' graphs at fp32 and at `precisions`, with their tokenizers and probes, and describe them."""
    files = store_models(folder) if reads_words else []
    variants: dict[Precision, Variant] = {}
    for encoder in encoders:
        with scratch_folder(folder / ".encoder.part") as own:
            errors = _fetch_or_export(encoder, own)
            for precision in errors.keys() - {*precisions}:
                remove_graphs(own, precision)
            for precision in sorted(errors.keys() & {*precisions}):
                variants.setdefault(precision, Variant()).probe_errors.update(errors[precision])
            files += [path.replace(folder / path.name) for path in own.iterdir()]
    of_the_model = {each.row.name: each for each in encoders if each.row != COPY_ENCODER}
    return Contents(
        inputs=InputFormat(
            cleaning, {name: each.row.preprocessing for name, each in of_the_model.items()}, reads_words
        ),
        quality_filter=quality_filter,
        encoders={name: each.origin for name, each in of_the_model.items()},
        copy_encoder=next((each.origin for each in encoders if each.row == COPY_ENCODER), None),
        variants=variants,
        files={path.name: hash_file(path) for path in sorted(files)},
    )


def identity_of(encoder: Pretrained) -> str:
    libraries = [*map(version, ("torch", "transformers", "onnxscript")), onnxruntime.__version__]
    code = code_hash(encoder.row.loader_module, *_EXPORTING)
    return digest(f"{encoder.row} {encoder.weights.revision} {encoder.max_tokens} {libraries} {code}".encode())


def _fetch_or_export(encoder: Pretrained, folder: Path) -> dict[Precision, dict[str, float]]:
    """Return each lower precision that the encoder has, with its errors on the probes."""
    cache, key = DiskCache(), identity_of(encoder)
    if not cache.get_files(key, folder):
        from eanbs_export.encoders.exporting import export_encoder  # It brings torch, which is slow to import.

        log.info("Exporting the %s encoder, which is done once", encoder.row.name)
        (folder / _ERRORS).write_text(json.dumps(export_encoder(encoder, folder)))
        cache.set_files(key, folder)
    errors = json.loads((folder / _ERRORS).read_bytes())
    (folder / _ERRORS).unlink()
    return errors
