"""The index: one folder with fact-checks, their vectors, and every encoder that matching and the desk need."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel
from tqdm import tqdm

from eanbs.encoders.origin import Origin
from eanbs.errors import EanbsError
from eanbs.fact_checks.reading import FIELDS, FactCheck
from eanbs.fact_checks.words import readable
from eanbs.files import replacing
from eanbs.hashing import hash_file
from eanbs.post import batched
from eanbs.scoring.embedders import TextEmbedder

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
DESCRIPTION = "index.json"
TABLE = "fact_checks.parquet"

Vectors = NDArray[np.float16]
"""Each fact-check has two vectors: one for its claim, and one for its title with its summary."""


class Description(BaseModel):
    """It describes the encoders, which never change. The table of fact-checks is replaced in one step."""

    format_version: int = FORMAT_VERSION
    text_encoder: Origin
    copy_encoder: Origin
    files: dict[str, str]

    @classmethod
    def load(cls, folder: Path) -> "Description":
        if not (folder / DESCRIPTION).is_file():
            raise EanbsError(f"{folder} is not an index of fact-checks. Make one with `eanbs index`.")
        try:
            description = cls.model_validate_json((folder / DESCRIPTION).read_bytes())
        except ValueError as error:
            raise _damaged(folder / DESCRIPTION) from error
        if description.format_version > FORMAT_VERSION:
            raise EanbsError(f"{folder} has a newer format than this eanbs reads. Upgrade eanbs.")
        for name, expected in description.files.items():
            if not (folder / name).is_file() or hash_file(folder / name) != expected:
                raise _damaged(folder / name)
        return description


def load_table(folder: Path) -> tuple[list[FactCheck], Vectors]:
    try:
        table = pq.read_table(folder / TABLE, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise _damaged(folder / TABLE) from error
    vectors = np.frombuffer(b"".join(table["vectors"].to_pylist()), np.float16).reshape(len(table), 2, -1)
    return [FactCheck(**row) for row in table.select(FIELDS).to_pylist()], vectors


def add_fact_checks(folder: Path, new: Sequence[FactCheck], keep_others: bool = True) -> int:
    """Add fact-checks, in place of any with the same ids, and return how many the index then has."""
    old, old_vectors = load_table(folder) if (folder / TABLE).exists() else ([], np.empty((0, 2, 0), np.float16))
    checks = _merged(old if keep_others else [], new)
    vectors = dict(zip(map(_encoded_texts, old), old_vectors, strict=True))
    missing = [texts for texts in dict.fromkeys(map(_encoded_texts, checks)) if texts not in vectors]
    if checks != old:
        embedder = TextEmbedder(folder)
        for batch in batched(tqdm(missing, desc="Encoding fact-checks", mininterval=2), 1024):
            encoded = embedder.embed([readable(text) for texts in batch for text in texts])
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


def _damaged(path: Path) -> EanbsError:
    return EanbsError(f"{path} is missing or damaged. Copy the index again, or make it anew in another folder.")
