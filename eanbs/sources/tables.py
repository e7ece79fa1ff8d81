"""Read a table of any format as a stream of cells by role. Every cell is a string, exactly as it was saved."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import date
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.config import Role
from eanbs.errors import EanbsError
from eanbs.sources import delimited
from eanbs.sources.columns import Columns, plain

# A table is read more than once.
_warn_once = lru_cache(logging.getLogger(__name__).warning)

Cells = dict[Role, str]

_DELIMITED, _JSONL = (".csv", ".tsv", ".tab"), (".jsonl", ".ndjson")
_PARQUET, _XLSX = (".parquet", ".pq"), (".xlsx", ".xlsm")
TABLE_SUFFIXES = _DELIMITED + _JSONL + _PARQUET + _XLSX
"""What counts as a table in a folder. A .txt file is read only by name, since it is as often a note."""
MAX_COLUMNS = 16_384
"""This is as many as a spreadsheet holds."""
HEADER_SEARCH = 50
"""The header is looked for in this many rows."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class EmptyTable(EanbsError):
    pass


def is_table(path: Path) -> bool:
    """Tell whether a folder's entry is a table, and neither a hidden file nor the lock file of an open workbook."""
    return path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith((".", "~$")) and not path.is_dir()


def read_table(path: Path, columns: Columns, encoding: str | None = None, quoting: bool = True) -> Iterator[Cells]:
    """Yield each row's cells. A role is among them if the table has its column."""
    if not path.is_file():
        raise EanbsError(f"{path} is not a file.")
    if not path.stat().st_size:
        raise EmptyTable(f"{path} is empty.")
    suffix = path.suffix.lower()
    if suffix in (*_DELIMITED, ".txt"):
        rows = _delimited(path, columns, encoding, quoting)
    elif suffix in _JSONL:
        rows = _jsonl(path, columns, encoding)
    elif suffix in _PARQUET:
        rows = _parquet(path, columns)
    elif suffix in _XLSX:
        rows = _xlsx(path, columns)
    else:
        raise EanbsError(f"Cannot read {path}. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx.")
    if (first := next(rows, None)) is None:
        raise EmptyTable(f"{path} has a header but no rows.")
    return chain([first], rows)


def _delimited(path: Path, columns: Columns, encoding: str | None, quoting: bool) -> Iterator[Cells]:
    lines = delimited.read_lines(path, encoding)
    top = list(islice(lines, HEADER_SEARCH))
    delimiters = "\t,;|" if path.suffix.lower() != ".csv" else ",;\t|"
    readings: list[tuple[int, str, list[str]]] = []
    for at, line in enumerate(top):
        splits = [(mark, delimited.split_line(line, mark)) for mark in delimiters]
        if (widest := max(len(cells) for _, cells in splits)) > MAX_COLUMNS:
            if not readings:
                raise EanbsError(f"{path} has {widest:,} columns, over the limit of {MAX_COLUMNS:,}.")
            continue  # This is a post with a long text.
        mark, cells = max(splits, key=lambda each: (len(columns.roles(each[1])), len(each[1])))
        if any(map(str.strip, cells)):
            readings.append((at, mark, cells))
    if not readings:
        raise EmptyTable(f"{path} is empty.")
    at, delimiter, header = readings[columns.find_header([cells for _, _, cells in readings])]
    body, start = chain(top[at + 1 :], lines), at + 2
    if not quoting:
        rows = delimited.literal_rows(body, start)
    elif delimiter == "\t":
        rows = delimited.tsv_rows(body, len(header), start)
    else:
        rows = delimited.csv_rows(body, delimiter, start, path)
    yield from _by_role(_within_header(rows, len(header), delimiter, path), header, columns, path)


def _within_header(rows: delimited.Numbered, width: int, delimiter: str, path: Path) -> Iterator[list[str]]:
    warned = False
    for number, cells in rows:
        if any(map(str.strip, cells[width:])):
            raise EanbsError(
                f"Line {number} of {path} has {len(cells)} cells, but the header has {width}. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        if cells == ["```"]:
            raise EanbsError(f"Line {number} of {path} is a Markdown code fence. Delete it.")
        if len(cells) < width and not warned and any(map(str.strip, cells)):
            warned = True
            _warn_once(
                f"Line {number} of {path} has only {len(cells)} of {width} cells, and is read as a post whose others "
                "are empty. If a text's line break cut it in two, put quotes around that text."
            )
        yield cells


def _by_role(rows: Iterator[Sequence[str]], header: Sequence[str], columns: Columns, path: Path) -> Iterator[Cells]:
    positions = columns.locate(header, str(path)).items()
    for cells in rows:
        # Joining two exports repeats the header. A lone column cannot tell that from a post.
        if any(map(str.strip, cells)) and (cells != header or len(header) == 1):
            yield {role: cells[position] if position < len(cells) else "" for role, position in positions}


def _jsonl(path: Path, columns: Columns, encoding: str | None) -> Iterator[Cells]:
    # Any record may bring a new key, so the header takes a pass of its own.
    keys = dict.fromkeys(key for record in _records(path, encoding) for key in record)
    if not keys:
        raise EmptyTable(f"{path} is empty.")
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(plain(key), []).append(key)
    names = list(spellings.values())
    positions = columns.locate([spelled[0] for spelled in names], str(path))
    for record in _records(path, encoding):
        yield {
            role: _string(next((record[key] for key in names[position] if key in record), None), role, path)
            for role, position in positions.items()
        }


def _records(path: Path, encoding: str | None) -> Iterator[dict[str, object]]:
    # Numbers stay as they were written, and the NaN that Python writes for a missing value is one.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
    for number, line in enumerate(delimited.read_lines(path, encoding), 1):
        if line.strip():
            try:
                record = decoder.decode(line)
            except (ValueError, RecursionError) as error:
                raise EanbsError(f"Line {number} of {path} is not JSON ({error}). Write one object a line.") from error
            if not isinstance(record, dict):
                raise EanbsError(f"Line {number} of {path} is not a JSON object. Write one object a line.")
            yield record


def _parquet(path: Path, columns: Columns) -> Iterator[Cells]:
    try:
        with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=2**20, pre_buffer=False) as file:
            header = file.schema_arrow.names
            names = {role: header[position] for role, position in columns.locate(header, str(path)).items()}
            for batch in file.iter_batches(batch_size=64, columns=list(set(names.values()))):
                for record in batch.to_pylist():
                    yield {role: _string(record[name], role, path) for role, name in names.items()}
    except (pa.ArrowException, OSError) as error:
        raise EanbsError(f"{path} is not a readable Parquet file: {error}") from error


def _xlsx(path: Path, columns: Columns) -> Iterator[Cells]:
    import openpyxl  # Slow to import, and rarely needed.

    try:
        with ExitStack() as stack:
            # A text that starts with "=" is saved as a formula, with no value or with an error.
            values, formulas = (
                stack.enter_context(
                    closing(
                        openpyxl.load_workbook(
                            stack.enter_context(path.open("rb")), read_only=True, data_only=data_only
                        )
                    )
                )
                for data_only in (True, False)
            )
            tables = []
            for sheet in values.worksheets:
                rows = _sheet_rows(sheet, formulas[sheet.title], path)
                top = list(islice(rows, HEADER_SEARCH))
                if top := [row for row in top if any(row)]:
                    at = columns.find_header(top)
                    roles = columns.roles(top[at])
                    fit = len(roles.intersection(columns.required)), len(roles) > 1
                    tables.append((fit, sheet.title, top[at], chain(top[at + 1 :], rows)))
            if not tables:
                raise EmptyTable(f"{path} is empty.")
            best, _, header, body = max(tables, key=lambda table: table[0])
            if best[0] and len(rivals := [title for fit, title, _, _ in tables if fit == best]) > 1:
                raise EanbsError(f"{path} has posts on several sheets ({', '.join(rivals)}). Save each as a file.")
            yield from _by_role(body, header, columns, path)
    except (BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise EanbsError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error


def _sheet_rows(values: Any, formulas: Any, path: Path) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    for row, written in zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True):
        cells = []
        for cell, formula in zip(row, written, strict=True):
            failed = cell.data_type == "e" or (cell.value is None and cell.data_type != "str")
            uncalculated = failed and isinstance(formula, str)
            text = unescape(_string(formula if uncalculated else cell.value, "text", path))
            # The number 7 in the format "000" is what its owner sees as 007.
            padded = text.isdigit() and re.fullmatch("0+", cell.number_format or "")
            cells.append(text.zfill(len(cell.number_format)) if padded else text)
        yield cells


def _string(value: object, role: Role, path: Path) -> str:
    match value:
        case str():
            return _SURROGATE.sub("\ufffd", value)
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            if value != value:
                return ""
            # Past 2**53 a float has lost digits, which its exponent form shows.
            return f"{value:.15E}" if abs(value) >= 2**53 else repr(value).removesuffix(".0")
        case date():
            return value.isoformat()
        case list() if role == "image":
            return "|".join(_string(each, role, path) for each in value)
        case list() | dict() | bytes():
            raise EanbsError(f"The {role} column of {path} holds a {type(value).__name__}. It must hold plain text.")
    return str(value)
