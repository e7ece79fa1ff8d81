"""Write scores as Parquet, CSV or JSONL."""

import csv
import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.errors import EanbsError, Option
from eanbs.spreadsheets import csv_lines

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "p_fake": pa.float64(),
        "verdict": pa.string(),
        "status": pa.string(),
        "agreement": pa.float64(),
        "image_problem": pa.string(),
        "model": pa.string(),
        "familiar": pa.bool_(),
    }
)

_FIRST_COLUMNS = SCHEMA.names[:7]
"""Every release has written these."""

Writer = Callable[[Iterable[pa.Table], BinaryIO], None]


def writer_for(path: Path) -> Writer:
    writers = {".parquet": _parquet, ".csv": _csv, ".jsonl": _jsonl}
    if (suffix := path.suffix.lower()) not in writers:
        raise EanbsError(f"Cannot write {path}. End its name with one of: {', '.join(writers)}.")
    return writers[suffix]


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
            file.write(csv_lines([table.column_names]))
        file.write(csv_lines(row.values() for row in table.to_pylist()))


def require_replaceable(path: Path, carried: Collection[str] | None = ()) -> None:
    """Refuse an output that is a folder, or a file that holds anything but scores as a job wrote them.

    `carried` are the input's columns that the job will write again. None means that any may be there.
    """
    if (columns := columns_at(path)) is None:
        return
    replaceable = columns if carried is None else {*SCHEMA.names, "url", "reach", *carried}
    if not {*_FIRST_COLUMNS} <= columns <= replaceable:
        raise EanbsError(
            f"{path} exists, and holds more than scores. Move it away, or choose another ", Option("out"), "."
        )


def columns_at(path: Path) -> set[str] | None:
    """Return the columns of the file that an output would replace, or None if there is nothing to lose."""
    writer_for(path)
    if path.is_dir():
        raise EanbsError(f"{path} is a folder. Name a file with ", Option("out"), ".")
    try:
        with path.open("rb") as file:
            return _columns_in(file, path.suffix.lower())
    except FileNotFoundError:
        return None


def _columns_in(file: BinaryIO, suffix: str) -> set[str] | None:
    """Return the names of a file's columns, or None if the file is empty."""
    if not (start := file.read(2**24)):
        return None
    first_line = start.partition(b"\n")[0].decode(errors="replace").strip()
    with suppress(ValueError, TypeError, csv.Error, pa.ArrowException):
        if suffix == ".parquet":
            return set(pq.read_schema(file).names)
        return set(
            json.loads(first_line)
            if suffix == ".jsonl"
            else (name.removeprefix("'") for name in next(csv.reader([first_line])))
        )
    return set()
