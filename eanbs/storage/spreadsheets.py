"""Write CSV that is safe from formula injection when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable

# A spreadsheet that splits on semicolons, tabs or bars ignores our quotes, so a cell may also start after one of those.
_BEFORE_A_FORMULA = re.compile(r'(?:^|(?<=[;|\t\r\n]))(?=[ "]*+[=+\-@])|^(?=[\t\r])')

BOM = "\ufeff".encode()
"""Excel reads a file as UTF-8 only if it starts with this."""


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    """Put an apostrophe before whatever starts like a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    return _BEFORE_A_FORMULA.sub("'", value) if isinstance(value, str) else value
