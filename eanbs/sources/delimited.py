"""Text tables: decoding, and splitting lines into cells."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import chardet

from eanbs.errors import EanbsError

MAX_LINE = 10_000_000
"""A row may hold this many characters."""
_MAX_QUOTED_LINES = 2000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")

csv.field_size_limit(MAX_LINE)

Numbered = Iterator[tuple[int, list[str]]]


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Decode a text file, and yield its lines with their line breaks."""
    if encoding is None:
        with io.BufferedReader(path.open("rb")) as raw:  # A remote file's own readline takes no limit.
            # ASCII says nothing about the encoding, and the first other letter may come late.
            lines = enumerate(iter(lambda: raw.readline(2**20), b""))
            sample = list(islice((line for at, line in lines if not line.isascii() or (not at and b"\0" in line)), 200))
        # One cut-off character must be an error, not a reason to read good UTF-8 as something else.
        whole = sum(line.decode(errors="ignore").encode() == line and not line.isascii() for line in sample)
        choices = _ENCODINGS[:1] if 2 * whole > len(sample) else _ENCODINGS
        detected = chardet.detect(b"".join(sample), include_encodings=choices, no_match_encoding=None, max_bytes=2**20)
        encoding = detected["encoding"] or "utf-8"
    number = 0
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise EanbsError(f"Line {number} of {path} is over the limit of {MAX_LINE:,} characters.")
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise EanbsError(
            f"{path} has bytes that are not {encoding}, after line {number}. Save it as UTF-8, or name its --encoding."
        ) from error
    except LookupError as error:
        raise EanbsError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gbk.") from error


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def csv_rows(lines: Iterator[str], delimiter: str, start: int, path: Path) -> Numbered:
    """Yield rows by the usual quoting rules, each with the number of its first line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        raise EanbsError(
            f'The row at line {number} of {path} has an unmatched " ({error}). '
            'Put the cell in quotes, and write each " inside it twice.'
        ) from error


def literal_rows(lines: Iterator[str], start: int) -> Numbered:
    """Yield tab-separated rows in which a quotation mark is a character like any other."""
    return ((number, _literal(line)) for number, line in enumerate(lines, start))


def tsv_rows(lines: Iterator[str], width: int, start: int) -> Numbered:
    """Yield tab-separated rows. Spreadsheets quote cells and scrapers do not, so each row is read the way that fits.

    Quotes count where they follow the rules and give a row of the header's width, unless that would merge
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
        yield number, cells
        number += used
        for _ in range(used):
            ahead.popleft()


def _literal(line: str) -> list[str]:
    return [cell.lstrip(" ") for cell in line.rstrip("\r\n").split("\t")]
