"""Collect the column mappings chosen for a source's tables, and warnings about what was left unread."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from eanbs.sources.files.cells import Cells
from eanbs.sources.roles.mapped_table import MappedTable

log = logging.getLogger(__name__)


@dataclass
class Findings:
    mappings: dict[str, list[str]] = field(default_factory=dict)
    """Each mapping, with the tables that have it."""
    notes: Counter[str] = field(default_factory=Counter)
    types: dict[str, pa.DataType] | None = None
    """The Arrow type of each kept column whose type is the same in every table."""

    def noting(self, table: MappedTable) -> Iterator[Cells]:
        for mapping in table.mappings.values():
            self.mappings.setdefault(str(mapping), []).append(table.name)
        self.types = table.types if self.types is None else dict(self.types.items() & table.types.items())
        yield from table
        self.notes += table.notes

    def log(self, source: object) -> None:
        for mapping, (first, *others) in self.mappings.items():
            log.info("Reading %s: %s", f"{first} and {len(others):,} more" if others else first, mapping)
        for note, rows in self.notes.items():
            log.warning("In %s of %s, %s.", "1 row" if rows == 1 else f"{rows:,} rows", source, note)
