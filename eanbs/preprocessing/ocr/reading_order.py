"""Sort a page's text lines into reading order: column by column, each from top to bottom."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

_PROSE_LENGTH = 6
"""The minimum aspect ratio of a line of prose. Table cells are mostly shorter."""


@dataclass(frozen=True)
class _Line:
    number: int
    across: tuple[float, float]
    down: tuple[float, float]
    """The middle half of the line's vertical extent, since the boxes of adjacent lines overlap."""
    height: float


def reading_order(boxes: NDArray[np.float32]) -> list[int]:  # (lines, 4 corners clockwise from the top left, 2)
    if not len(boxes):
        return []
    corners = boxes[..., 0] + 1j * boxes[..., 1]
    direction = (corners[:, 1] - corners[:, 0]).sum()
    level = corners * np.exp(-1j * np.angle(direction))
    lines = []
    for number, each in enumerate(level):
        middle, height = each.imag.mean(), abs(each[3] - each[0])
        lines.append(
            _Line(number, (each.real.min(), each.real.max()), (middle - height / 4, middle + height / 4), height)
        )
    return [line.number for line in _ordered(lines)]


def _ordered(lines: list[_Line]) -> list[_Line]:
    rows = _parted(lines, "down")
    result: list[_Line] = []
    while rows:
        count = _rows_in_columns(rows)
        block, rows = list(chain(*rows[: max(count, 1)])), rows[max(count, 1) :]
        columns = _columns(block)
        if len(columns) > 1:
            result += chain(*map(_ordered, columns))
        else:
            result += sorted(block, key=lambda line: line.across[0] if _is_one_row(block) else line.down[0])
    return result


def _rows_in_columns(rows: list[list[_Line]]) -> int:
    """Count the leading rows that form columns, at least one of them prose. Chat bubbles do not form columns."""
    block: list[_Line] = []
    count = 0
    while count < len(rows) and len(_columns(block + rows[count])) > 1:
        block, count = block + rows[count], count + 1
    side_by_side = sum(len(_columns(row)) > 1 for row in rows[:count])
    lengths = ([(line.across[1] - line.across[0]) / line.height for line in column] for column in _columns(block))
    return count if side_by_side > 1 and any(np.median(column) >= _PROSE_LENGTH for column in lengths) else 0


def _is_one_row(lines: list[_Line]) -> bool:
    return max(line.down[0] for line in lines) < min(line.down[1] for line in lines)


def _columns(lines: list[_Line]) -> list[list[_Line]]:
    return _parted(lines, "across", gap=min((line.height for line in lines), default=0) / 2)


def _parted(lines: list[_Line], axis: str, gap: float = 0) -> list[list[_Line]]:
    """Split lines at each gap in their projection onto `axis`, as in an XY-cut."""
    parts: list[list[_Line]] = []
    reached = -np.inf
    for line in sorted(lines, key=lambda line: getattr(line, axis)):
        start, end = getattr(line, axis)
        if start > reached + gap:
            parts.append([])
        parts[-1].append(line)
        reached = max(reached, end)
    return parts
