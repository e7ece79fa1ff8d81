"""The index: one folder with fact-checks, their vectors, and every encoder that matching and the desk need."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from eanbs.encoders.contents import Contents, Origin, StoredContents, Variant
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.probes import probes_path
from eanbs.encoders.table import COPY_ENCODER, ENTAILMENT, TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.fact_check import FIELDS, FactCheck
from eanbs.fact_checks.merging import Merger, Sourced, name_source
from eanbs.fact_checks.ngrams import readable
from eanbs.fact_checks.store import SEGMENT, Embeddings, Store
from eanbs.post import batched
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.preprocessing.inputs import InputFormat
from eanbs.preprocessing.text.tokens import WORDS
from eanbs.runtime import remove_graphs
from eanbs.storage.hashing import digest, hash_file

log = logging.getLogger(__name__)

UNFINISHED = ".unfinished"
"""Marker file that exists while `eanbs index` runs, and remains if it is killed."""
_FIRST_TABLE = "fact_checks.parquet"
"""Where an index of format 1 keeps its fact-checks. It stores no inverted index."""


class IndexManifest(StoredContents):
    """The manifest of an index's encoders. The fact-checks are in its `Store`."""

    FILE = "index.json"
    KIND = "an index of fact-checks"
    HOW_TO_MAKE = "Make one with `eanbs index`."
    HOW_TO_MEND = "Copy the index again, or make it anew in another folder."
    NEWEST_FORMAT = 2

    format_version: int = 2
    copy_encoder: Origin

    @classmethod
    def upgraded(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values["format_version"] > 1:
            return values
        return values | {
            "inputs": InputFormat("light", {TEXT_ENCODER.name: WORDS}, reads_words=True),
            "quality_filter": QualityFilter(min_side=32),
            "encoders": {TEXT_ENCODER.name: values["text_encoder"]},
            # Every index of format 1 has the same text encoder, and this is the error of its int8 graph.
            "variants": {"int8": Variant(probe_errors={"text_vector": 0.1})},
            "files": {name: hash for name, hash in values["files"].items() if ".fp16." not in name},
        }


def open_index(folder: Path) -> EncoderFolder:
    description = IndexManifest.load(folder)
    description.verify(folder)
    return EncoderFolder(folder, description)


def is_of_format_1(folder: Path) -> bool:
    return (folder / _FIRST_TABLE).exists()


def open_store(folder: Path) -> Store:
    """Open an index's store. For format 1, it is rebuilt at each load, until `eanbs index` migrates it."""
    return _with_first_table(Store.create(), folder) if is_of_format_1(folder) else Store.open(folder)


def is_unfinished(folder: Path) -> bool:
    return (folder / UNFINISHED).exists()


def version_of(store: Store, contents: Contents) -> str:
    """Return a hash that changes with the fact-checks, and when an earlier index gains its entailment model."""
    confirms = "confirms" if ENTAILMENT.name in contents.encoders else ""
    return digest(f"{sorted(store.versions().items())!a}{confirms}".encode())


def index_version(folder: Path) -> str:
    with closing(open_store(folder)) as store:
        return version_of(store, IndexManifest.load(folder))


def _with_first_table(store: Store, folder: Path) -> Store:
    try:
        table = pq.read_table(folder / _FIRST_TABLE, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise EanbsError(f"{folder / _FIRST_TABLE} is missing or damaged. {IndexManifest.HOW_TO_MEND}") from error
    vectors = np.frombuffer(b"".join(table["vectors"].to_pylist()), np.float16).reshape(len(table), 2, -1)
    store.change((at, "", FactCheck(**row), vectors[at]) for at, row in enumerate(table.select(FIELDS).to_pylist()))
    return store


def upgrade_files(folder: Path) -> None:
    """Migrate format 1: store the inverted index and probes that it computes at each load, and drop unused graphs."""
    if (description := IndexManifest.load(folder)).format_version == 1:
        encoders = open_index(folder)
        for name in (TEXT_ENCODER.name, COPY_ENCODER.name):
            np.savez(path := probes_path(folder, name), allow_pickle=False, **encoders.probes(name))
            description.files[path.name] = hash_file(path)
        description.format_version = 2
        description.save(folder)
    if is_of_format_1(folder):
        _with_first_table(Store.create(folder), folder).close()
        (folder / _FIRST_TABLE).unlink()
    remove_graphs(folder, "fp16")


def add_fact_checks(folder: Path, files: Iterable[tuple[Path, Sequence[FactCheck]]], keep_others: bool = True) -> int:
    """Upsert the fact-checks of some files, and return how many the index then has."""
    with closing(Store.create(folder)) as store:
        stored = store.everything()
        numbers = {check.id: number for number, (_, check) in stored.items()}
        held = {check.id: Sourced(source, check) for source, check in stored.values()}
        merger = Merger(held if keep_others else {})
        for path, checks in files:
            merger.add(name_source(path, folder), checks)
        merger.withdraw()
        changed = [each for id, each in merger.by_id.items() if id not in held or held[id].check != each.check]
        by_texts = {_key(check): number for number, (_, check) in stored.items()} if changed else {}
        encoded = _encode(folder, store, [each.check for each in changed], by_texts)
        new_ids = (each.check.id for each in changed if each.check.id not in numbers)
        numbers |= dict(zip(new_ids, count(max(stored, default=-1) + 1)))
        # One transaction for each batch, so that readers never wait for longer than that.
        for step in batched(tqdm(changed, desc="Storing fact-checks", mininterval=2, delay=2), SEGMENT):
            store.change([(numbers[new.check.id], new.source, new.check, _staged(store, new.check)) for new in step])
        store.change([], gone=[number for id, number in numbers.items() if id not in merger.by_id])
        store.clear_staged()
    if replaced := sum(each.check.id in held for each in changed):
        log.info("%s fact-checks were replaced by their newer versions.", f"{replaced:,}")
    log.info("%s holds %s fact-checks, of which %s were encoded now.", folder, f"{len(merger.by_id):,}", f"{encoded:,}")
    return len(merger.by_id)


def _encode(folder: Path, store: Store, checks: Sequence[FactCheck], numbers: dict[str, int]) -> int:
    """Stage the fact-checks' embeddings in the store, where they survive a kill. Return how many were encoded."""
    missing = {key: check for check in checks if store.staged(key := _key(check)) is None}
    for batch in batched([key for key in missing if key in numbers], 1024):
        features = store.features(numbers[key] for key in batch)
        store.stage({key: features[numbers[key]].vectors for key in batch})
    if new := [key for key in missing if key not in numbers]:
        encoder = open_index(folder).encoder(TEXT_ENCODER.name)
        for batch in batched(tqdm(new, desc="Encoding fact-checks", mininterval=2), 1024):
            vectors = encoder.unit_vectors([readable(text) for key in batch for text in encoded_texts(missing[key])])
            store.stage(dict(zip(batch, vectors.astype(np.float16).reshape(len(batch), 2, -1), strict=True)))
    return len(new)


def _staged(store: Store, check: FactCheck) -> Embeddings:
    vectors = store.staged(_key(check))
    assert vectors is not None
    return vectors


def encoded_texts(check: FactCheck) -> tuple[str, str]:
    return check.claim, f"{check.title} {check.summary}".strip() or check.claim


def _key(check: FactCheck) -> str:
    return digest("\0".join(encoded_texts(check)).encode())
