"""Decide once for a table which columns or paths play each role."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from eanbs.config import Role
from eanbs.errors import ColumnOption, EanbsError, Option
from eanbs.preprocessing.text.words import is_prose
from eanbs.sources.files.cells import Record, as_text, kept_key
from eanbs.sources.image_cells import is_blank
from eanbs.sources.roles.columns import PREFERRED, Columns, plain, several, usual_columns
from eanbs.sources.roles.layouts import Layout

Choice = tuple[str, ...]
"""Columns or paths that are read together, as a title and a body are."""

_FLAG = re.compile(r"true|false|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|истина|ложь", re.IGNORECASE)
_FLAG_OR_NUMBER = re.compile(rf"{_FLAG.pattern}|yes|no|[ynft]|[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_MAX_DEPTH = 3


class NoTextColumn(EanbsError):
    pass


@dataclass(frozen=True)
class ColumnMapping:
    layout: Layout | None
    choices: dict[str, list[Choice]]
    """The candidate columns for each role and each kept column. In each row, the first non-empty one is used."""

    def __str__(self) -> str:
        paths = self.layout.paths if self.layout else {}
        parts, by_layout = [], []
        for role, choices in self.choices.items():
            by_layout += [role] if paths.get(role) in choices else []
            if role in PREFERRED and (own := [",".join(choice) for choice in choices if choice is not paths.get(role)]):
                parts.append(f"{role}={' or '.join(own)}")
        if self.layout:
            parts.append(f"the layout of {self.layout.name}{' for ' if by_layout else ''}{', '.join(by_layout)}")
        return "; ".join(parts)


class Resolver:
    def __init__(self, columns: Columns, sample: Sequence[Record], layout: Layout | None, table: str) -> None:
        self._columns, self._sample, self._layout, self._table = columns, sample, layout, table
        self._keys = {name: plain(name) for name in {name: None for record in sample for name in record}}
        self._is_nested = any(isinstance(value, dict | list) for record in sample for value in record.values())

    def mapping(self) -> ColumnMapping:
        columns = self._columns
        named = {role: self._named(role, name) for role, name in columns.named.items() if name and role in self._roles}
        taken = {plain(each) for name in columns.named.values() for each in (name, *several(name))}
        free = {name: key for name, key in self._keys.items() if key and key not in taken}
        choices: dict[str, list[Choice]] = {}
        for role in self._roles:
            if found := [named[role]] if role in named else [] if role in columns.named else self._usual(role, free):
                choices[role] = found
            elif role in columns.required and role not in columns.named:
                raise self.no_column(role, role)
        for name in self._keys if columns.keep_all else ():
            namesake = next((str(role) for role in self._roles if plain(role) == self._keys[name]), "")
            if choices.get(namesake) != [(name,)] and (namesake != "image" or namesake not in choices):
                choices[kept_key(name.strip() or "unnamed" + name)] = [(name,)]
        for name in columns.keep:
            column = self._column(name)
            if not (column or name in choices or self._is_nested):
                raise self.no_column(kept_key(name), name)
            choices[kept_key(name)] = choices[name] if name in choices and not column else [(column or name,)]
        return ColumnMapping(self._layout, choices)

    @property
    def _roles(self) -> tuple[Role, ...]:
        return self._columns.required + self._columns.optional

    def _column(self, name: str) -> str | None:
        exact = (key for key in self._keys if key.strip() == name)
        return next(exact, None) or next((each for each, key in self._keys.items() if key == plain(name) != ""), None)

    def _named(self, role: Role, names: str) -> Choice:
        """Resolve the columns that the user has named. Any other name is treated as a JMESPath into nested fields."""
        parts = [names] if names in self._keys else several(names)
        if not self._is_nested and (absent := [part for part in parts if not self._column(part)]):
            raise self.no_column(role, absent[0])
        return tuple(self._column(part) or part for part in parts)

    def _usual(self, role: Role, keys: dict[str, str]) -> list[Choice]:
        """Find a role's columns by their usual names. One that the user added to an export precedes the layout's."""
        found = usual_columns(role, keys)
        while role == "text" and (flags := set(filter(self._holds_no_text, found))):
            keys = {name: key for name, key in keys.items() if name not in flags}
            found = usual_columns(role, keys)
        if self._layout:
            found = [name for name in found if keys[name] not in self._layout.owns.split()]
        self._refuse_rivals(role, found)
        of_the_layout = self._layout and self._layout.paths.get(role)
        return [(name,) for name in found] + ([of_the_layout] if of_the_layout else [])

    def _holds_no_text(self, name: str) -> bool:
        """Tell whether a column is all flags or numbers. For `text`, require only true/false, or prose elsewhere."""
        values = [text for record in self._sample if not is_blank(text := as_text(record.get(name)).strip())]
        is_flags = bool(values) and all(len(value) < 40 and _FLAG_OR_NUMBER.fullmatch(value) for value in values)
        return is_flags and (self._keys[name] != "text" or all(map(_FLAG.fullmatch, values)) or bool(self._prose()))

    def _refuse_rivals(self, role: Role, found: Sequence[str]) -> None:
        keys = [self._keys[name] for name in found]
        is_ranked = len(set(keys)) == len(keys) and set(keys) <= set(PREFERRED[role].split())
        stand_together = any(sum(name in record for name in found) > 1 for record in self._sample)
        if stand_together and not is_ranked and role not in ("url", "reach"):  # Those are not worth stopping for.
            rivals = " and ".join(repr(name.strip()) for name in found)
            problem = f"In {self._table}, {rivals} could each be the {role}. "
            raise EanbsError(problem, "Rename one, or use ", ColumnOption(role, "NAME"), ".")

    def _prose(self) -> list[str]:
        return list(dict.fromkeys(name for record in self._sample for name in prose_in(record)))

    def no_column(self, key: str, name: str) -> EanbsError:
        listed = ", ".join(repr(each[:30]) for each in list(self._keys)[:20] if each.strip()) or "none"
        problem = f"{self._table} has no {name!r} column (its columns: {listed}). "
        if key == name == "text" and (flags := usual_columns("text", self._keys)):
            problem += f"{flags[0]!r} holds only flags or numbers. "
        if key not in PREFERRED:
            return EanbsError(problem, "Check ", Option("keep"), ".")
        example = ",".join(self._prose()[:3]) if key == "text" else ""
        kind = NoTextColumn if key == "text" else EanbsError
        return kind(problem, "Add it, or name the right one with ", ColumnOption(key, example or "NAME"), ".")


def prose_in(record: Record, start: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the name or the path of each value that is prose."""
    for name, value in record.items():
        if isinstance(value, str) and is_prose(value):
            yield f"{start}{name}"
        elif isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from prose_in(value, f"{start}{name}.", depth + 1)
        elif isinstance(value, list) and value and isinstance(value[0], dict) and depth < _MAX_DEPTH:
            yield from prose_in(value[0], f"{start}{name}[].", depth + 1)
