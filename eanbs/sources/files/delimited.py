"""Read a delimited text file: detect its header and delimiter, and split its lines into cells."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from eanbs.errors import EanbsError
from eanbs.sources.files.cells import MAX_COLUMNS, EmptyTable, Table
from eanbs.sources.files.headers import HEADER_SEARCH, find_header, table_under
from eanbs.sources.files.text_files import MAX_LINE, format_suffix, read_lines, say_once
from eanbs.sources.roles.columns import Columns

_WHATSAPP = re.compile(r"\u200e?\[?\d{1,4}[./-]\d\d?[./-]\d{1,4},? \d\d?[:.]\d\d[^\t\]]{0,12}(\]| -) ")
_MAX_QUOTED_LINES = 2000
_MAX_HEADER = 100_000

csv.field_size_limit(MAX_LINE)

Numbered = Iterator[tuple[int, list[str]]]


def read_delimited(path: Path, columns: Columns, encoding: str | None, quoting: bool) -> Table:
    lines = read_lines(path, encoding)
    top = list(islice(lines, HEADER_SEARCH))
    at, delimiter, header = _find_header(top, columns, path)
    body, start = chain(top[at + 1 :], lines), at + 2
    if not quoting:
        rows = literal_rows(body, start)
    elif delimiter == "\t":
        rows = tsv_rows(body, len(header), start)
    else:
        rows = csv_rows(body, delimiter, start, path)
    title_rows = sum(bool(line.strip()) and not line.startswith("sep=") for line in top[:at])
    return table_under(header, _within_header(rows, len(header), delimiter, path), path, title_rows)


def _find_header(top: list[str], columns: Columns, path: Path) -> tuple[int, str, list[str]]:
    """Return the header's index among the top lines, its delimiter and its cells."""
    delimiters = ",;\t|" if format_suffix(path) == ".csv" else "\t,;|"
    if not (first := next(filter(lambda line: line.strip(f'{delimiters}" \r\n'), top), None)):
        raise EmptyTable(f"{path} is empty.")
    if (widest := max(map(first.count, delimiters)) + 1) > MAX_COLUMNS:
        raise EanbsError(f"{path} has {widest:,} columns, over the limit of {MAX_COLUMNS:,}.")
    if _WHATSAPP.match(first):
        raise EanbsError(f"{path} is a WhatsApp chat, and WhatsApp's exports are not read. Put its posts in a table.")
    top = [line if line is first else line[:_MAX_HEADER] for line in top]  # A longer line is a post.

    readings = []
    for delimiter in delimiters:
        rows = [split_line(line, delimiter) for line in top]
        at = find_header(rows, columns)
        below = [line for line in top[at + 1 :] if line.strip()]
        # With the wrong delimiter, a post that contains a column name can look like a header below title rows.
        heads_a_table = top[at] is first or 2 * sum(delimiter in line for line in below) >= len(below) > 0
        is_divided = len(rows[at]) > 1 and (heads_a_table or '"' in "".join(below[:1]))
        roles = columns.roles_among(rows[at]) if is_divided or len(rows[at]) == 1 else ()
        fit = bool(roles), is_divided, -at, len(roles), len(rows[at])
        readings.append((fit, (at, delimiter, rows[at])))
    return max(readings, key=lambda reading: reading[0])[1]


def _within_header(rows: Numbered, width: int, delimiter: str, path: Path) -> Iterator[list[str]]:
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
            say_once(
                f"Line {number} of {path} has only {len(cells)} of {width} cells, and is read as a post whose others "
                "are empty. If a text's line break cut it in two, put quotes around that text."
            )
        yield cells


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def csv_rows(lines: Iterator[str], delimiter: str, start: int, path: Path) -> Numbered:
    """Yield rows by the usual quoting rules, each with the number of its first line."""
    last_line = ""
    reader = csv.reader(
        ((last_line := line) for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = start
    try:
        for cells in reader:
            if last_line.strip():
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        cause = "escapes its quotes with backslashes" if '\\"' in last_line else f'has an unmatched " ({error})'
        raise EanbsError(
            f'The row at line {number} of {path} {cause}. Put the cell in quotes, and write each " inside it twice.'
        ) from error


def literal_rows(lines: Iterator[str], start: int) -> Numbered:
    """Yield tab-separated rows, treating quotation marks as literal characters."""
    return ((number, _literal(line)) for number, line in enumerate(lines, start) if line.strip())


def tsv_rows(lines: Iterator[str], width: int, start: int) -> Numbered:
    """Yield tab-separated rows, detecting quoting per row, since spreadsheets quote cells and scrapers do not.

    Quoting applies where it is well formed and gives a row of the header's width, unless that would merge
    lines that are whole rows by themselves.
    """
    ahead: deque[str] = deque()

    def peek() -> Iterator[str]:
        for position in range(_MAX_QUOTED_LINES):
            if position == len(ahead):
                if (line := next(lines, None)) is None:
                    return
                ahead.append(line)
            if position and min(ahead[0].count("\t"), ahead[position].count("\t")) >= width - 1 > 0:
                return
            yield ahead[position]

    number = start
    while (first := next(peek(), None)) is not None:
        cells, used = _literal(first), 1
        if '"' in first:
            reader = csv.reader(peek(), delimiter="\t", skipinitialspace=True, strict=True)
            try:
                quoted = next(reader)
            except csv.Error:
                quoted = []
            if quoted and (len(quoted) >= width or len(cells) != width):
                cells, used = quoted, reader.line_num
        if first.strip():
            yield number, cells
        number += used
        for _ in range(used):
            ahead.popleft()


def _literal(line: str) -> list[str]:
    return [cell.lstrip(" ") for cell in line.rstrip("\r\n").split("\t")]
