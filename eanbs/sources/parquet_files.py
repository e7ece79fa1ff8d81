"""Read Parquet, with the columns that partitioned folders and Hugging Face keep outside the rows."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.errors import EanbsError
from eanbs.sources.cells import Cells
from eanbs.sources.columns import Columns
from eanbs.sources.layouts import Record
from eanbs.sources.records import read_records

_ROWS_AT_ONCE = 64
"""A row may hold a long text or an image."""


def read_parquet(path: Path, columns: Columns) -> Iterator[Cells]:
    def records() -> Iterator[Record]:
        try:
            with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file:
                outside, schema = _partition_values(path), file.schema_arrow
                class_names = {} if columns.numbered_labels else _class_names(schema)
                for batch in file.iter_batches(_ROWS_AT_ONCE, columns=_needed(schema, columns, path)):
                    for record in batch.to_pylist():
                        for column in class_names.keys() & record.keys():
                            record[column] = class_names[column].get(record[column])
                        yield outside | record
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise EanbsError(f"{path} is not a readable Parquet file: {error}") from error

    return read_records(records, columns, str(path))


def _needed(schema: pa.Schema, columns: Columns, path: Path) -> list[str] | None:
    """Name the columns to read, or None for all. A layout or a path may lead into any nested column."""
    positions = columns.locate(schema.names, str(path))
    needed = {schema.names[position] for each in positions.values() for position in each}
    has_other_nested = any(pa.types.is_nested(field.type) for field in schema if field.name not in needed)
    is_complete = {*columns.required, *columns.wanted_by_name} <= positions.keys()
    return sorted(needed) if is_complete and not has_other_nested else None


def _partition_values(path: Path) -> dict[str, str | None]:
    """Read the folders above a file that are named like `label=fake`."""
    folders = takewhile(lambda folder: "=" in folder.name, path.parents)
    pairs = (folder.name.partition("=") for folder in folders)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, _, value in pairs
    }


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Find the names that Hugging Face's datasets give the numbers in each column of classes."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = {name: each for name, each in features.items() if isinstance(each, dict) and "names" in each}
        return {name: dict(enumerate(each["names"])) for name, each in classes.items()}
    return {}
