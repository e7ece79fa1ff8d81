"""Find the header at the top of a text table or a sheet, and read the rows under it."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from eanbs.errors import EanbsError
from eanbs.sources.files.cells import Record, Table
from eanbs.sources.roles.columns import Columns

HEADER_SEARCH = 50
"""The header is looked for in this many rows."""

Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, columns: Columns) -> int:
    """Return the index of the first row with known column names and only a title above, or else the first full row."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    roles = list(map(columns.roles_among, rows))
    naming = [at for at, own in enumerate(roles) if len(own) > 1 or own.intersection({*columns.required, "image"})]
    if not naming:
        return next((at for at, count in enumerate(filled) if count), 0)
    at, *later = naming
    # A title may contain a column name by chance, and so may a row of group headings directly above the header.
    if later and (not filled[at + 1] or (later[0] == at + 1 and filled[at] > 1)):
        is_fuller = filled[later[0]] > filled[at] and len(roles[later[0]]) > len(roles[at])
        at = later[0] if is_fuller else at
    as_full = [above for above in range(at) if filled[above] >= filled[at]]
    # Title rows are narrower than the header. Allow two as wide before a blank row, or one if all names are known.
    allowed = 2 if not filled[at - 1] else 1 if len(roles[at]) == filled[at] else 0
    return at if len(as_full) <= allowed else as_full[0]


def table_under(header: Sequence[str], rows: Iterator[Sequence[str]], path: Path, title_rows: int) -> Table:
    names: dict[str, None] = {}
    for position, name in enumerate(header):
        names[name if name not in names else name + " " * position] = None  # Keep duplicates, to flag ambiguity.

    def records() -> Iterator[Record]:
        for row in rows:
            # Concatenated exports repeat the header. With one column, that is indistinguishable from a post.
            if len(names) > 1 and (not any(map(str.strip, row)) or _repeats(header, row, path)):
                continue
            yield dict(zip_longest(names, row[: len(names)], fillvalue=""))

    return Table.with_fixed_columns(str(path), records(), title_rows)


def _repeats(header: Sequence[str], row: Sequence[str], path: Path) -> bool:
    first = row[0].removeprefix("\ufeff")
    if first not in header or sorted([first, *row[1:]]) != sorted(header):
        return False
    if [first, *row[1:]] != list(header):
        raise EanbsError(f"{path} has a second header, with its columns in another order. Save each part as a file.")
    return True
