"""Read a table's rows through its mapping, and note what that leaves unread."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from eanbs.errors import ColumnOption, EanbsError
from eanbs.preprocessing.text.words import is_prose
from eanbs.sources.files.cells import Cells, EmptyTable, Record, Table, as_text, image_name, read_count
from eanbs.sources.image_cells import names_in_cell
from eanbs.sources.roles.columns import PREFERRED, Columns
from eanbs.sources.roles.layouts import Layout, layout_of, query_path
from eanbs.sources.roles.mapping import Choice, ColumnMapping, Resolver, prose_in

_MAX_NOTES = 20
log = logging.getLogger(__name__)


class MappedTable:
    """Yields each row's cells, in a single pass. A role has a cell only if the table has a column for it."""

    def __init__(self, table: Table, columns: Columns) -> None:
        if not table.sample:
            raise EmptyTable(f"{table.name} has a header but no rows.")
        self._table, self.name = table, table.name
        samples: dict[Layout | None, list[Record]] = {}
        for record in table.sample:
            samples.setdefault(layout_of(record), []).append(record)
        # Use several mappings only if a file mixes layouts, or if most of its rows match no layout.
        if len(samples.keys() - {None}) < 2 and 2 * len(samples.get(None, ())) <= len(table.sample):
            samples = {next(filter(None, samples), None): list(table.sample)}
        self._resolvers = {layout: Resolver(columns, rows, layout, table.name) for layout, rows in samples.items()}
        self.mappings = {layout: resolver.mapping() for layout, resolver in self._resolvers.items()}
        self._first = next(iter(self.mappings.values()))
        self._read = {name for mapping in self.mappings.values() for name in _names_of_roles(mapping)}
        names = {name for record in table.sample for name in record}
        self._paths_not_seen = {
            name: key
            for key, choices in self._first.choices.items()
            for name in (choices[0] if key in columns.named or key not in PREFERRED else ())
            if name not in names
        }
        self.types = {
            key: table.types[choices[0][0]]
            for key, choices in self._first.choices.items()
            if key not in PREFERRED and len(choices) == len(choices[0]) == 1 and choices[0][0] in table.types
        }
        """The type of each kept column that has one. An empty cell of such a column is left out."""
        self.notes = +Counter({"there is a title above the header, which is left out": table.title_rows})
        """The warnings about the rows read so far, each with its row count."""

    def __iter__(self) -> Iterator[Cells]:
        for record in self._table.records:
            mapping = self.mappings.get(layout_of(record), self._first) if len(self.mappings) > 1 else self._first
            if mapping.layout and mapping.layout.no_post and query_path(mapping.layout.no_post, record):
                self.notes["there is no post but an event of the platform, which is left out"] += 1
                continue
            cells = {key: self._cell(key, choices, record) for key, choices in mapping.choices.items()}
            for key in self.types:
                if record[mapping.choices[key][0][0]] is None:
                    del cells[key]
            self.notes.update(note for note in self._notes_on(record, cells, mapping) if self._has_room_for(note))
            yield cells
        for name, key in self._paths_not_seen.items():
            raise next(iter(self._resolvers.values())).no_column(key, name)

    def _cell(self, key: str, choices: list[Choice], record: Record) -> str:
        for choice in choices:
            values = [value for name in choice if (value := self._value(name, record)) is not None]
            if cell := _as_text(values, self.name) if key == "text" else _as_cell(key, values):
                return cell
        return ""

    def _value(self, name: str, record: Record) -> Any:
        if name in record:
            return record[name]
        if (value := query_path(name, record)) is not None:
            self._paths_not_seen.pop(name, None)
        return value

    def _notes_on(self, record: Record, cells: Cells, mapping: ColumnMapping) -> Iterator[str]:
        text, layout = cells.get("text"), mapping.layout
        if layout:
            yield from (note for test, note in layout.notes if query_path(test, record))
        # With a known layout, search for unread prose only in rows where it finds neither text nor image.
        if text is not None and (not (text or cells.get("image")) if layout else not is_prose(text)):
            for name in (name[:60] for name in prose_in(record) if name not in self._read):
                remedy = ColumnOption("text", name if layout else ",".join([*mapping.choices["text"][-1], name]))
                yield f"the text is short or empty, and the sentences in {name!r} are not read. Add it with {remedy}"
        if (reach := cells.get("reach", "").strip()) and read_count(reach) is None:
            yield "the count of shares or views cannot be read, and is left blank. Write it as 1200 or 1.2K"

    def _has_room_for(self, note: str) -> bool:
        return note in self.notes or len(self.notes) < _MAX_NOTES


def _names_of_roles(mapping: ColumnMapping) -> Iterator[str]:
    return (name for role, choices in mapping.choices.items() if role in PREFERRED for each in choices for name in each)


def _flat(values: list[Any]) -> list[Any]:
    return [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]


def _as_text(values: list[Any], table: str) -> str:
    """Join the parts of a text, skipping a long one that it already contains, such as a repeated headline."""
    text = ""
    for value in _flat(values):
        if isinstance(value, list | dict | bytes):
            raise EanbsError(
                f"The text column of {table} holds a {type(value).__name__}, and must hold plain text. ",
                "For a field inside it, give a path, as in ",
                ColumnOption("text", "record.text"),
                ".",
            )
        if (part := as_text(value)) and not (len(part) > 20 and part in text[:10_000]):
            text += f"\n{part}" if text else part
    return text


def _as_cell(key: str, values: list[Any]) -> str:
    if key != "image":
        return next(filter(None, map(as_text, values)), "")
    if len(values) == 1 and isinstance(values[0], str):
        return as_text(values[0])
    listed = [names_in_cell(value) if isinstance(value, str) else value for value in values]
    names = list(dict.fromkeys(filter(None, map(image_name, _flat(listed)))))
    return json.dumps(names) if len(names) > 1 else "".join(names)


@dataclass
class MappingReport:
    """Collects the column mappings chosen for a source's tables, and the warnings about what was left unread."""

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
