"""The columns of the scores: their own, and those that travel from the input. None of the latter reaches a model."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from eanbs.sources.cells import Cells, kept_key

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
    }
)

_COUNT = re.compile(r"(\d{1,3}(?:[,. ']\d{3})+)|(\d{1,15}(?:[.,]\d{1,2})?)\s*([KMB万]?)", re.IGNORECASE)
_UNITS = {"": 1, "K": 1e3, "万": 1e4, "M": 1e6, "B": 1e9}


@dataclass(frozen=True)
class Carried:
    cells: dict[str, str]
    """For each column of the scores, the cell that it is taken from."""

    @classmethod
    def of(cls, roles: Collection[str], keep: Sequence[str]) -> "Carried":
        """Carry `url` and `reach` if they are among the source's roles, and then the columns to keep."""
        cells = {role: role for role in ("url", "reach") if role in roles}
        for name in keep:
            if name != "id" and name not in cells:
                cells[f"input_{name}" if name in SCHEMA.names else name] = kept_key(name)
        return cls(cells)

    def append_to(self, scores: pa.Table, rows: Sequence[Cells]) -> pa.Table:
        for name, key in self.cells.items():
            values = [row.get(key, "") for row in rows]
            column = pa.array(map(read_count, values), pa.int64()) if key == "reach" else pa.array(values, pa.string())
            scores = scores.append_column(name, column)
        # A program that finds the carried columns by their position expects them straight after `familiar`.
        return scores.drop_columns("reason").append_column("reason", scores["reason"])


def read_count(text: str) -> int | None:
    """Read a count as platforms and spreadsheets write it, such as 1200, 1,200 or 1.2K."""
    if len(text) > 20 or not (match := _COUNT.fullmatch(text.strip())):
        return None
    if match[1]:
        return int(re.sub(r"\D", "", match[1]))
    return min(round(float(match[2].replace(",", ".")) * _UNITS[match[3].upper()]), 2**63 - 1)
