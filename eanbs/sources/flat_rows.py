"""From the rows under a header to cells, for text tables and workbooks alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from eanbs.sources.cells import Cells
from eanbs.sources.columns import Columns

HEADER_SEARCH = 50
"""The header is looked for in this many rows."""


def by_role(rows: Iterator[Sequence[str]], header: Sequence[str], columns: Columns, path: Path) -> Iterator[Cells]:
    positions = columns.locate(header, str(path))
    columns.require(list(positions), header, str(path))
    for row in rows:
        # Joining two exports repeats the header. A lone column cannot tell that from a post.
        if any(map(str.strip, row)) and (row != header or len(header) == 1):
            yield {key: _first_filled(row, choices) for key, choices in positions.items()}


def _first_filled(row: Sequence[str], positions: list[int]) -> str:
    return next((row[position] for position in positions if position < len(row) and row[position]), "")
