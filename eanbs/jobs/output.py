"""Write a job's rows as Parquet, CSV or JSONL."""

import csv
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eanbs.errors import EanbsError, Option
from eanbs.storage.files import atomic_path, write_bytes
from eanbs.storage.hashing import hash_file
from eanbs.storage.spreadsheets import BOM, csv_lines

ABOUT = b"eanbs"
"""The schema metadata key under which a job's tables may record their provenance, as JSON."""
_FIRST_HASH = b"eanbs first hash"


@dataclass(frozen=True)
class Output:
    """A job's output file. It overwrites only the output of the same kind of job, recognized by its columns."""

    path: Path
    holds: str
    required: frozenset[str]
    allowed: frozenset[str] | None
    """None means that any other column may be there."""

    def require_replaceable(self) -> None:
        if self._suffix not in _WRITERS:
            raise EanbsError(f"Cannot write {self.path}. End its name with one of: {', '.join(_WRITERS)}.")
        if self.path.is_dir():
            raise EanbsError(f"{self.path} is a folder. Name a file with ", Option("out"), ".")
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            columns = _columns_in(file, self._suffix)
            if columns is not None and not self.required <= columns <= (self.allowed or columns):
                problem = f"{self.path} exists, and holds more than {self.holds}. "
                raise EanbsError(problem, "Move it away, or choose another ", Option("out"), ".")

    def write(self, tables: Iterator[pa.Table], draft: Path) -> None:
        """Write the tables atomically. The `ABOUT` record goes in Parquet's metadata, or else in a sidecar file."""
        first = next(tables)
        beside = self.path.with_name(f"{self.path.name}.about.json")
        about = (first.schema.metadata or {}).get(ABOUT) if self._suffix != ".parquet" else None
        with atomic_path(self.path, draft), draft.open("wb") as file:
            _WRITERS[self._suffix](chain([first], tables), file)
            if about:
                beside.unlink(missing_ok=True)  # A kill must not leave a stale sidecar beside the new rows.
        if about:
            write_bytes(beside, about)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()


def remove_rows(path: Path, values: Collection[str], column: str = "id", words: str = "") -> int:
    """Delete matching rows from a Parquet file, if it exists, and return their number.

    A row matches if `column` is in `values` and its text contains `words`.
    """
    if not path.is_file() or column not in pq.read_schema(path).names:
        return 0
    named = pq.ParquetFile(path).read([column, "text"] if words else [column])
    is_named = pc.is_in(named[column].cast(pa.string()), pa.array(values, pa.string()))
    if words:
        is_named = pc.and_(is_named, pc.match_substring(named["text"].cast(pa.string()).fill_null(""), words))
    return remove_rows_at(path, is_named)


def remove_rows_at(path: Path, mask: pa.ChunkedArray | pa.Array) -> int:
    """Delete the rows at which `mask` is true, and return their number. The metadata keeps the file's original hash."""
    if count := pc.sum(mask).as_py():
        kept = pq.ParquetFile(path).read().filter(pc.invert(mask))
        metadata = {**(kept.schema.metadata or {}), _FIRST_HASH: first_hash(path)}
        with atomic_path(path) as draft:
            pq.write_table(kept.replace_schema_metadata(metadata), draft)
    return count or 0


def first_hash(path: Path) -> str:
    """Return the hash that a Parquet file had before any of its posts was forgotten."""
    return (pq.read_schema(path).metadata or {}).get(_FIRST_HASH, b"").decode() or hash_file(path)


def _parquet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    tables = iter(tables)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _jsonl(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for table in tables:
        file.write("".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode())


def _csv(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for number, table in enumerate(tables):
        if number == 0:
            file.write(BOM + csv_lines([table.column_names]))
        file.write(csv_lines(row.values() for row in table.to_pylist()))


_WRITERS = {".parquet": _parquet, ".csv": _csv, ".jsonl": _jsonl}


def _columns_in(file: BinaryIO, suffix: str) -> set[str] | None:
    """Return the names of a file's columns, or None if the file is empty."""
    if not (start := file.read(2**24)):
        return None
    first_line = start.partition(b"\n")[0].decode("utf-8-sig", "replace").strip()
    with suppress(ValueError, TypeError, csv.Error, pa.ArrowException):
        if suffix == ".parquet":
            return set(pq.read_schema(file).names)
        return set(
            json.loads(first_line)
            if suffix == ".jsonl"
            else (name.removeprefix("'") for name in next(csv.reader([first_line])))
        )
    return set()
