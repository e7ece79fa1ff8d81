"""Write scores as Parquet, CSV or JSONL."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.errors import EanbsError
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
    file.write(csv_lines([SCHEMA.names]))
    for table in tables:
        file.write(csv_lines(row.values() for row in table.to_pylist()))
