"""Read an xlsx workbook. python-calamine is faster, but gives nothing for a text that starts with "="."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.escape import unescape

from eanbs.errors import EanbsError
from eanbs.sources.files.cells import EmptyTable, Table, as_text
from eanbs.sources.files.headers import HEADER_SEARCH, find_header, table_under
from eanbs.sources.roles.columns import Columns

_NUMBER_FORMATS = re.compile(rb"<(?:\w+:)?(numFmts|cellXfs)\b(?:[^>]*/>|.*?</(?:\w+:)?\1>)", re.DOTALL)


def read_workbook(path: Path, columns: Columns) -> Table:
    rows = _filled_rows(path, columns)
    title_rows, header = next(rows)
    return table_under(header, (row for _, row in rows), path, title_rows)


def _filled_rows(path: Path, columns: Columns) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and the rows of the sheet with the posts, each with the number of filled rows above it."""
    try:
        # A text that starts with "=" is saved as a formula, with no value or with an error.
        with _open(path, data_only=True) as values, _open(path, data_only=False) as formulas:
            tables = []
            for sheet in values.worksheets:
                rows = _sheet_rows(sheet, formulas[sheet.title])
                top = list(islice(rows, HEADER_SEARCH))
                if any(map(str.strip, chain(*top))):
                    at = find_header(top, columns)
                    roles = columns.roles_among(top[at])
                    fit = len(roles.intersection(columns.required)), len(roles) > 1
                    tables.append((fit, sheet.title, sum(map(any, top[:at])), chain(top[at:], rows)))
            if not tables:
                raise EmptyTable(f"{path} is empty.")
            best, _, title_rows, body = max(tables, key=lambda table: table[0])
            if best[0] and len(rivals := [title for fit, title, _, _ in tables if fit == best]) > 1:
                raise EanbsError(f"{path} has posts on several sheets ({', '.join(rivals)}). Save each as a file.")
            yield from enumerate((row for row in body if any(map(str.strip, row))), title_rows)
    except (BadZipFile, EOFError, KeyError, OSError, SyntaxError, TypeError, ValueError, zlib.error) as error:
        raise EanbsError(f"{path} is not a readable workbook ({error}). Save it again as .xlsx.") from error


@contextmanager
def _open(path: Path, data_only: bool) -> Iterator[Any]:
    """Open a workbook with only the styles that say what a number means. openpyxl refuses many of the others."""
    with path.open("rb") as file:
        reader: Any = ExcelReader(file, read_only=True, data_only=data_only)
        read = reader.archive.read

        def read_part(name: str) -> bytes:
            if name != "xl/styles.xml":
                return read(name)
            sections = (re.sub(rb"<(/?)\w+:", rb"<\1", match[0]) for match in _NUMBER_FORMATS.finditer(read(name)))
            return b"<styleSheet>" + b"".join(sections) + b"</styleSheet>"

        reader.archive.read = read_part
        with warnings.catch_warnings(action="ignore"):  # It warns that the default style is missing.
            reader.read()
        with reader.archive:
            yield reader.wb


def _sheet_rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    for row, written in zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True):
        cells = []
        for cell, formula in zip(row, written, strict=True):
            failed = cell.data_type == "e" or (cell.value is None and cell.data_type != "str")
            uncalculated = failed and isinstance(formula, str)
            text = unescape(as_text(formula if uncalculated else cell.value))
            # Keep leading zeros: the number 7 in the format "000" is displayed as 007.
            padded = text.isdigit() and re.fullmatch("0+", cell.number_format or "")
            cells.append(text.zfill(len(cell.number_format)) if padded else text)
        yield cells
