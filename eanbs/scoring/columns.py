"""The output's columns: the scores, and pass-through columns from the input, which no model sees."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from eanbs.sources.files.cells import Cells, kept_key, read_count

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "p_fake": pa.float64(),
        "verdict": pa.string(),
        "status": pa.string(),
        "agreement": pa.float64(),
        "image_problem": pa.string(),
        "model": pa.string(),
        "familiar": pa.bool_(),
        "reason": pa.string(),
        "words_problem": pa.string(),
    }
)

ROW_SCHEMA = SCHEMA.append(pa.field("claim", pa.binary()))
"""The schema before the table's `FitCheck`, in which each row also has its near-duplicate hashes."""

_LAST = ("reason", "words_problem")
"""In the documented order, these follow the pass-through columns."""


@dataclass(frozen=True)
class PassThrough:
    cells: dict[str, str]
    """The input cell for each pass-through column."""
    types: Mapping[str, pa.DataType]
    """The type that a cell had in its table. Any other cell stays text."""

    @classmethod
    def of(
        cls,
        roles: Collection[str],
        keep: Sequence[str],
        types: Mapping[str, pa.DataType] | None = None,
        own: Collection[str] = tuple(SCHEMA.names),
    ) -> "PassThrough":
        """Pass through `url` and `reach` if they are roles, then `keep`. A name in `own` gets the prefix `input_`."""
        cells = {role: role for role in ("url", "reach") if role in roles}
        for name in keep:
            if name != "id" and name not in cells:
                cells[f"input_{name}" if name in own else name] = kept_key(name)
        return cls(cells, {key: type for key, type in (types or {}).items() if _can_be_restored(type)})

    def append_to(self, scores: pa.Table, rows: Sequence[Cells]) -> pa.Table:
        for name, key in self.cells.items():
            scores = scores.append_column(name, self._column(key, rows))
        last = [name for name in _LAST if name in scores.column_names and name not in self.cells]
        return scores.select([*(name for name in scores.column_names if name not in last), *last])

    def _column(self, key: str, rows: Sequence[Cells]) -> pa.Array:
        if key == "reach":
            return pa.array((read_count(row.get(key, "")) for row in rows), pa.int64())
        if key not in self.types:
            return pa.array((row.get(key, "") for row in rows), pa.string())
        type, cells = self.types[key], [row.get(key) for row in rows]
        if pa.types.is_nested(type):
            return pa.array([cell and json.loads(cell) for cell in cells], type)
        if pa.types.is_floating(type):
            cells = ["nan" if cell == "" else cell for cell in cells]
        return pa.nulls(len(rows)) if pa.types.is_null(type) else pa.array(cells, pa.string()).cast(type)


def _can_be_restored(type: pa.DataType) -> bool:
    kinds = (pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp, _is_json)
    return any(is_kind(type.value_type if pa.types.is_dictionary(type) else type) for is_kind in kinds)


def _is_json(type: pa.DataType) -> bool:
    if pa.types.is_struct(type) or pa.types.is_list(type) or pa.types.is_large_list(type):
        return all(_is_json(type.field(number).type) for number in range(type.num_fields))
    is_number = pa.types.is_integer(type) or pa.types.is_floating(type)
    return is_number or type in (pa.null(), pa.bool_(), pa.string(), pa.large_string())
