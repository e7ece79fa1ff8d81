"""Write scores as Parquet, CSV or JSONL."""

import csv
import io
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.errors import EanbsError

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "p_fake": pa.float64(),
        "verdict": pa.string(),
        "status": pa.string(),
        "agreement": pa.float64(),
        "image_problem": pa.string(),
        "model": pa.string(),
    }
)

Writer = Callable[[Iterable[pa.Table], BinaryIO], None]


def writer_for(path: Path) -> Writer:
    writers = {".parquet": _parquet, ".csv": _csv, ".jsonl": _jsonl}
    if (suffix := path.suffix.lower()) not in writers:
        raise EanbsError(f"Cannot write {path}. End its name with one of: {', '.join(writers)}.")
    return writers[suffix]


def _parquet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    with pq.ParquetWriter(file, SCHEMA) as writer:
        for table in tables:
            writer.write_table(table)


def _jsonl(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for table in tables:
        file.write("".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode())


def _csv(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    file.write(f"{','.join(SCHEMA.names)}\r\n".encode())
    for table in tables:
        text = io.StringIO()
        csv.writer(text).writerows(map(_as_text, row.values()) for row in table.to_pylist())
        file.write(text.getvalue().encode())


def _as_text(cell: object) -> object:
    """Put an apostrophe before a cell that starts like a formula, since a spreadsheet would run it."""
    risky = isinstance(cell, str) and (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")))
    return f"'{cell}" if risky else cell
