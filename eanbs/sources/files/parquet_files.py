"""Read Parquet, including Hive partition columns and Hugging Face class names."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.errors import EanbsError
from eanbs.sources.files.cells import Record, Table
from eanbs.sources.roles.columns import Columns

_ROWS_AT_ONCE = 64
"""The batch size is small, since a row may hold a long text or an image."""


def read_parquet(path: Path, columns: Columns) -> Table:
    types: dict[str, pa.DataType] = {}

    def records() -> Iterator[Record]:
        try:
            with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file:
                outside, schema = _partition_values(path), file.schema_arrow
                classes = {} if columns.numbered_labels else _class_names(schema)
                types.update({field.name: field.type for field in schema if field.name not in classes})
                for batch in file.iter_batches(_ROWS_AT_ONCE):
                    values = dict(zip(schema.names, map(_values, batch.columns), strict=True))
                    values |= {name: list(map(classes[name].get, values[name])) for name in classes.keys() & values}
                    yield from (
                        outside | dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)
                    )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise EanbsError(f"{path} is not a readable Parquet file: {error}") from error

    return replace(Table.with_fixed_columns(str(path), records()), types=types)


def _values(column: pa.Array) -> list[Any]:
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python's dates have no nanoseconds, and end with the year 9999.
        return column.cast(pa.string()).to_pylist()


def _partition_values(path: Path) -> dict[str, str | None]:
    """Parse the Hive partition folders above a file, such as `label=fake`."""
    folders = takewhile(lambda folder: "=" in folder.name, path.parents)
    pairs = (folder.name.partition("=") for folder in folders)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, _, value in pairs
    }


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Return the id-to-name mapping of each Hugging Face `ClassLabel` column."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = {name: each for name, each in features.items() if isinstance(each, dict) and "names" in each}
        return {name: dict(enumerate(each["names"])) for name, each in classes.items()}
    return {}
