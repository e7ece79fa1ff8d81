"""The index: one folder with fact-checks, their vectors, and every encoder that matching and the desk need."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from tqdm import tqdm

from eanbs.encoders.contents import Origin, StoredContents, Variant
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.probes import probes_path
from eanbs.encoders.table import COPY_ENCODER, TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.reading import FIELDS, FactCheck
from eanbs.fact_checks.words import readable
from eanbs.files import replacing
from eanbs.hashing import hash_file
from eanbs.post import batched
from eanbs.preprocessing.inputs import InputFormat
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.tokens import WORDS
from eanbs.runtime import remove_graphs

log = logging.getLogger(__name__)

TABLE = "fact_checks.parquet"

Vectors = NDArray[np.float16]
"""Each fact-check has two vectors: one for its claim, and one for its title with its summary."""


class Description(StoredContents):
    """It describes the encoders, which never change. The table of fact-checks is replaced in one step."""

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
    description = Description.load(folder)
    description.verify(folder)
    return EncoderFolder(folder, description)


def upgrade_files(folder: Path) -> None:
    """Store the probes that an index of format 1 computes at each load, and remove the graph that it never loads."""
    encoders, description = open_index(folder), Description.load(folder)
    if description.format_version == 1:
        for name in (TEXT_ENCODER.name, COPY_ENCODER.name):
            np.savez(path := probes_path(folder, name), allow_pickle=False, **encoders.probes(name))
            description.files[path.name] = hash_file(path)
        description.format_version = 2
        description.save(folder)
    remove_graphs(folder, "fp16")


def load_table(folder: Path) -> tuple[list[FactCheck], Vectors]:
    try:
        table = pq.read_table(folder / TABLE, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise EanbsError(f"{folder / TABLE} is missing or damaged. {Description.HOW_TO_MEND}") from error
    vectors = np.frombuffer(b"".join(table["vectors"].to_pylist()), np.float16).reshape(len(table), 2, -1)
    return [FactCheck(**row) for row in table.select(FIELDS).to_pylist()], vectors


def add_fact_checks(folder: Path, new: Sequence[FactCheck], keep_others: bool = True) -> int:
    """Add fact-checks, in place of any with the same ids, and return how many the index then has."""
    old, old_vectors = load_table(folder) if (folder / TABLE).exists() else ([], np.empty((0, 2, 0), np.float16))
    checks = _merged(old if keep_others else [], new)
    vectors = dict(zip(map(_encoded_texts, old), old_vectors, strict=True))
    missing = [texts for texts in dict.fromkeys(map(_encoded_texts, checks)) if texts not in vectors]
    if checks != old:
        encoder = open_index(folder).text_encoder()
        for batch in batched(tqdm(missing, desc="Encoding fact-checks", mininterval=2), 1024):
            encoded = encoder.unit_vectors([readable(text) for texts in batch for text in texts])
            vectors.update(zip(batch, encoded.astype(np.float16).reshape(len(batch), 2, -1), strict=True))
        rows = [asdict(check) | {"vectors": vectors[_encoded_texts(check)].tobytes()} for check in checks]
        with replacing(folder / TABLE) as draft:
            pq.write_table(pa.Table.from_pylist(rows), draft, write_page_checksum=True)
    log.info("%s holds %s fact-checks, of which %s were encoded now.", folder, f"{len(checks):,}", f"{len(missing):,}")
    return len(checks)


def _encoded_texts(check: FactCheck) -> tuple[str, str]:
    return check.claim, f"{check.title} {check.summary}".strip() or check.claim


def _merged(old: Iterable[FactCheck], new: Iterable[FactCheck]) -> list[FactCheck]:
    by_id = {check.id: check for check in old}
    for check in new:
        if not check.id:
            by_link, by_claim = check.derived_ids
            check = replace(check, id=by_link if by_id.get(by_link, check).claim == check.claim else by_claim)
        elif check.id in by_id and _is_another_claim(by_id[check.id].claim, check.claim):
            raise EanbsError(f"Two fact-checks with different claims have the id {check.id!r}. Give each its own.")
        by_id[check.id] = check
    return list(by_id.values())


def _is_another_claim(one: str, other: str) -> bool:
    """A claim may be corrected, but two tables that both count from 1 must not replace one another's rows."""
    return one != other and SequenceMatcher(None, one[:500], other[:500], autojunk=False).ratio() < 0.7
