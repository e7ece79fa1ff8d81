"""From records, which may be nested and may differ from row to row, to cells."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from eanbs.sources.cells import Cells, EmptyTable, as_cell, kept_key
from eanbs.sources.columns import Columns, Positions
from eanbs.sources.layouts import Record, follow, layout_of

_ENOUGH_NAMES = 20


def read_records(records: Callable[[], Iterable[Record]], columns: Columns, table: str) -> Iterator[Cells]:
    """Yield each record's cells. `records` gives them from the start, since a first look finds which roles occur."""
    finder = RoleFinder(columns, table)
    blank = dict.fromkeys(_find_roles(records(), finder), "")
    for record in records():
        yield blank | {key: as_cell(value, key, table) for key, value in finder.values(record).items()}


def _find_roles(records: Iterable[Record], finder: "RoleFinder") -> list[str]:
    """List the roles and kept columns that any record has. The search ends once it has found those that matter."""
    columns = finder.columns
    wanted = {*columns.required, *columns.wanted_by_name, *{"id", "image"}.intersection(columns.optional)}
    wanted -= {role for role, name in columns.named.items() if not name}
    found: dict[str, None] = {}
    names: dict[str, None] = {}
    is_empty = True
    for record in records:
        is_empty = False
        found |= dict.fromkeys(finder.values(record))
        if len(names) < _ENOUGH_NAMES:
            names |= dict.fromkeys(record)
        if wanted <= found.keys():
            break
    if is_empty:
        raise EmptyTable(f"{finder.table} holds no posts.")
    columns.require(list(found), list(names), finder.table)
    return list(found)


class RoleFinder:
    def __init__(self, columns: Columns, table: str) -> None:
        self.columns, self.table = columns, table
        self._roles = {role for role in columns.required + columns.optional if role not in columns.named}
        self._by_name = columns.wanted_by_name
        self._locate = lru_cache(maxsize=256)(lambda names, skip: columns.locate(names, table, skip))
        self._header_roles = lru_cache(maxsize=256)(columns.roles)

    def is_post(self, record: Record) -> bool:
        """Tell a post from a page of posts."""
        if {"text", "image"} & self._header_roles(tuple(record)) or layout_of(record):
            return True
        return any(
            follow(self._by_name[role], record) is not None for role in ("text", "image") if role in self._by_name
        )

    def values(self, record: Record) -> dict[str, Any]:
        """Find a record's values: by the user's names or paths, else by its layout, else by the usual names."""
        names, layout = tuple(record), layout_of(record)
        paths = {role: path for role, path in layout.paths.items() if role in self._roles} if layout else {}
        if "image" in record:  # The user has added a file of their own to the export.
            paths.pop("image", None)
        positions: Positions = self._locate(names, tuple(paths))
        values = {key: _first_filled(record[names[at]] for at in each) for key, each in positions.items()}
        values |= {role: follow(path, record) for role, path in paths.items()}
        for key, name in self._by_name.items():
            if key not in values and key == kept_key(name) and name in values:
                values[key] = values[name]
            elif key not in values and (value := follow(name, record)) is not None:
                values[key] = value
        return values


def _first_filled(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not None and value == value and value != ""), None)
