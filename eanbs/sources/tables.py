"""Read a table of any format as a stream of cells by role."""

from pathlib import Path

from eanbs.errors import EanbsError
from eanbs.sources.files.cells import EmptyTable
from eanbs.sources.files.delimited import read_delimited
from eanbs.sources.files.json_files import read_json
from eanbs.sources.files.parquet_files import read_parquet
from eanbs.sources.files.text_files import format_suffix
from eanbs.sources.roles.columns import Columns
from eanbs.sources.roles.mapped_table import MappedTable

PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv", ".tab")
_JSON = (".jsonl", ".ndjson", ".json")
_XLSX = (".xlsx", ".xlsm")


def has_table_name(path: Path) -> bool:
    """Tell whether a folder's entry is named as a table. A .txt file does not count, since it is as often a note."""
    is_hidden = path.name.startswith((".", "~$"))  # The latter is the lock file of an open workbook.
    return not is_hidden and (format_suffix(path) in _DELIMITED + _JSON or path.suffix.lower() in PARQUET + _XLSX)


def is_table(path: Path) -> bool:
    return has_table_name(path) and not path.is_dir()


def read_table(path: Path, columns: Columns, encoding: str | None = None, quoting: bool = True) -> MappedTable:
    if not path.stat().st_size:
        raise EmptyTable(f"{path} is empty.")
    if format_suffix(path) in (*_DELIMITED, ".txt"):
        table = read_delimited(path, columns, encoding, quoting)
    elif format_suffix(path) in _JSON:
        table = read_json(path, columns, encoding)
    elif path.suffix.lower() in PARQUET:
        table = read_parquet(path, columns)
    elif path.suffix.lower() in _XLSX:
        from eanbs.sources.files.workbooks import read_workbook  # openpyxl is slow to import, and rarely needed.

        table = read_workbook(path, columns)
    else:
        raise EanbsError(f"Cannot read {path}. Save it as .csv, .tsv, .jsonl, .json, .parquet or .xlsx.")
    return MappedTable(table, columns)
