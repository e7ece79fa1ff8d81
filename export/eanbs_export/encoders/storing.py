"""Put encoders' files into a folder: from the per-user cache, or by exporting them if it lacks them."""

import logging
import shutil
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime

from eanbs.config import Quality, RulesVersion
from eanbs.encoders import probes
from eanbs.encoders.contents import Contents, Exported, Variant
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.table import COPY_ENCODER
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.preprocessing.inputs import InputFormat
from eanbs.preprocessing.ocr.picture_words import GRAPHS, installed_models, stored_models
from eanbs.preprocessing.text.cleaning import Cleaning
from eanbs.preprocessing.text.normaliser import prepend_cleaning
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.runtime import Precision, graph_path, remove_graphs
from eanbs.storage.cache import DiskCache
from eanbs.storage.files import scratch_folder
from eanbs.storage.hashing import digest, hash_file
from eanbs.storage.source_code import code_hash

log = logging.getLogger(__name__)

_EXPORTING = (
    *(f"eanbs_export.encoders.{name}" for name in ("exporting", "graphs", "rewriting", "int8", "fp16", "samples")),
    "eanbs.encoders.loading",
    probes.__name__,
)
"""The modules whose code determines an encoder's exported files, together with its loader."""
_EXPORTED = "exported.json"
_USUAL_FILTER = QualityFilter(Quality().min_side)


def store_encoders(
    folder: Path,
    encoders: Sequence[Pretrained],
    cleaning: Cleaning = "light",
    quality_filter: QualityFilter = _USUAL_FILTER,
    reads_words: bool = False,
    rules: RulesVersion = 2,
    precisions: Collection[Precision] = ("int8", "fp16"),
) -> Contents:
    """Write the encoders' graphs at fp32 and at `precisions`, with their tokenizers and probes, and describe them."""
    files = _store_word_reader(folder, "int8" in precisions) if reads_words else []
    variants: dict[Precision, Variant] = {}
    operations = {}
    for encoder in encoders:
        with scratch_folder(folder / ".encoder.part") as own:
            exported = _fetch_or_export(encoder, own)
            errors, operations[encoder.row.name] = exported.errors, exported.operations
            if isinstance(format := encoder.row.preprocessing, TokenFormat):
                prepend_cleaning(own / format.tokenizer_file, cleaning, format.lower_case)
            for precision in errors.keys() - {*precisions}:
                remove_graphs(own, precision)
            for precision in sorted(errors.keys() & {*precisions}):
                variants.setdefault(precision, Variant()).probe_errors.update(errors[precision])
            files += [path.replace(folder / path.name) for path in own.iterdir()]
    of_the_model = {encoder.row.name: encoder for encoder in encoders if encoder.row != COPY_ENCODER}
    return Contents(
        inputs=InputFormat(
            cleaning, {name: each.row.preprocessing for name, each in of_the_model.items()}, reads_words, rules
        ),
        quality_filter=quality_filter,
        encoders={name: each.origin for name, each in of_the_model.items()},
        operations=operations,
        copy_encoder=next((encoder.origin for encoder in encoders if encoder.row == COPY_ENCODER), None),
        variants=variants,
        files={path.name: hash_file(path) for path in sorted(files)},
    )


def _store_word_reader(folder: Path, with_int8: bool) -> list[Path]:
    """Copy the OCR networks into a bundle or an index, so that it does not depend on the installed ones."""
    files = list(map(shutil.copyfile, installed_models().values(), stored_models(folder).values()))
    if not with_int8:
        return files
    source, path = (graph_path(folder, GRAPHS["Rec"], precision) for precision in ("fp32", "int8"))
    cache, code = DiskCache(), code_hash(f"{__package__}.word_reader")
    key = digest(f"{hash_file(source)} {onnxruntime.__version__} {code}".encode())
    if known := cache.get(key):
        path.write_bytes(known["graph"].tobytes())
    else:
        from eanbs_export.encoders.word_reader import write_int8_reader  # The quantiser is slow to import.

        write_int8_reader(source, path)
        cache.set(key, {"graph": np.fromfile(path, np.uint8)})
    return [*files, path]


def identity_of(encoder: Pretrained) -> str:
    libraries = [*map(version, ("torch", "transformers", "onnxscript")), onnxruntime.__version__]
    code = code_hash(encoder.row.loader_module, *_EXPORTING)
    return digest(f"{encoder.row} {encoder.weights.revision} {encoder.max_tokens} {libraries} {code}".encode())


def _fetch_or_export(encoder: Pretrained, folder: Path) -> Exported:
    cache, key = DiskCache(), identity_of(encoder)
    if not cache.get_files(key, folder):
        from eanbs_export.encoders.exporting import export_encoder  # It brings torch, which is slow to import.

        log.info("Exporting the %s encoder, which is done once", encoder.row.name)
        (folder / _EXPORTED).write_text(export_encoder(encoder, folder).model_dump_json())
        cache.set_files(key, folder)
    exported = Exported.model_validate_json((folder / _EXPORTED).read_bytes())
    (folder / _EXPORTED).unlink()
    return exported
