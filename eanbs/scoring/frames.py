"""Read the posts in a data frame, and hand their scores back in a frame of the same kind."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.post import Post
from eanbs.scoring.columns import SCHEMA, Carried
from eanbs.sources.cells import Cells, Record, Table, kept_key
from eanbs.sources.columns import Columns
from eanbs.sources.findings import Findings
from eanbs.sources.image_files import ImageRoot
from eanbs.sources.mapped_table import MappedTable

_ROWS_AT_ONCE = 256


def score_frame(
    score: Callable[[Iterable[Post]], Iterator[Any]],
    table: Any,
    images: Path | None,
    columns: Mapping[str, str],
    keep: Sequence[str],
) -> Any:
    frame = _as_frame(table)
    named = Source.checked({"path": "", "columns": columns}).columns
    wanted = Columns(("text",), ("id", "image", "url", "reach"), named, tuple(keep))
    root = ImageRoot(images) if images else ImageRoot(Path(), confined=False)
    rows: list[Cells] = []
    findings = Findings()

    def posts() -> Iterator[Post]:
        table = Table.with_fixed_columns("the table", _records(frame))
        for cells in findings.noting(MappedTable(table, wanted)) if len(frame) else ():
            yield Post(cells.get("text", ""), root.files_in_cell(cells.pop("image", "")))
            rows.append(cells)

    results = [asdict(each) for each in score(posts())]
    for number, (result, cells) in enumerate(zip(results, rows, strict=True), 1):
        result["id"] = cells.get("id", str(number))
    roles = {key for cells in rows for key in cells}
    findings.log("the table")
    carried = Carried.of(roles, keep)
    scores = nw.from_arrow(carried.append_to(pa.Table.from_pylist(results, SCHEMA), rows), backend=frame.implementation)
    # A kept column is the frame's own, with its type.
    own = {kept_key(str(name)): name for name in frame.columns}
    kept = {name: frame.get_column(own[key]) for name, key in carried.cells.items() if key in own}
    result = scores.with_columns(**kept).to_native()
    index = nw.maybe_get_index(frame)
    return result if index is None else result.set_axis(index)


def _as_frame(table: Any) -> nw.DataFrame[Any]:
    """Of several columns with one name, as a join may leave them, the last counts. Narwhals would refuse them."""
    if nw.dependencies.is_pandas_dataframe(table):
        return nw.from_native(table.loc[:, ~table.columns.duplicated(keep="last")], eager_only=True)
    if nw.dependencies.is_polars_dataframe(table):
        return nw.from_native(table, eager_only=True)
    if not hasattr(table, "__arrow_c_stream__"):
        raise EanbsError(f"predict_table takes a pandas, Polars or Arrow table, not a {type(table).__name__}.")
    table = pa.table(table)
    last_of_each_name = {name: position for position, name in enumerate(table.column_names)}
    return nw.from_native(table.select(list(last_of_each_name.values())), eager_only=True)


def _records(frame: nw.DataFrame[Any]) -> Iterator[Record]:
    """Go through a frame's own values, since Arrow cannot hold a Pillow image or a column of mixed types."""
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = {str(column.name): _plain(column) for column in frame[start : start + _ROWS_AT_ONCE].iter_columns()}
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _plain(column: nw.Series[Any]) -> list[Any]:
    """pandas has several marks for an empty cell, and holds a list as an array."""
    values = (value.tolist() if hasattr(value, "tolist") else value for value in column.to_list())
    return [None if is_empty else value for value, is_empty in zip(values, column.is_null(), strict=True)]
