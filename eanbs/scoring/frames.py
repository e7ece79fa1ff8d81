"""Read the posts in a data frame, and hand their scores back in a frame of the same kind."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import narwhals as nw
import pyarrow as pa

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.post import Post
from eanbs.scoring.columns import PassThrough
from eanbs.sources.files.cells import Cells, Record, Table, kept_key
from eanbs.sources.image_files import ImageRoot
from eanbs.sources.roles.columns import Columns
from eanbs.sources.roles.mapped_table import MappedTable, MappingReport

_ROWS_AT_ONCE = 256


class PostFrame:
    """A data frame of posts. Without `images`, its paths start at the current folder and may lead anywhere."""

    def __init__(
        self, table: Any, images: str | os.PathLike[str] | None, columns: Mapping[str, str] | None, keep: Sequence[str]
    ) -> None:
        self._frame = _as_frame(table)
        named = Source.checked({"path": "", "columns": columns or {}}).columns
        self.keep = (keep,) if isinstance(keep, str) else tuple(keep)
        self._wanted = Columns(("text",), ("id", "image", "url", "reach"), named, self.keep)
        self._root = ImageRoot(Path(images)) if images else ImageRoot(Path(), confined=False)
        self.rows: list[Cells] = []
        """The cells of the posts that `posts` has yielded so far."""

    def posts(self) -> Iterator[Post]:
        table, report = Table.with_fixed_columns("the table", _records(self._frame)), MappingReport()
        for cells in report.noting(MappedTable(table, self._wanted)) if table.sample else ():
            yield Post(cells.get("text", ""), self._root.files_in_cell(cells.pop("image", "")))
            self.rows.append(cells)
        report.log(table.name)

    @property
    def ids(self) -> list[str]:
        return [cells.get("id", str(number)) for number, cells in enumerate(self.rows, 1)]

    def result(self, rows: pa.Table, carried: PassThrough, positions: Sequence[int]) -> Any:
        """Return `rows` as a frame of the input's kind. `positions` gives the input post of each row."""
        rows = carried.append_to(rows, [self.rows[position] for position in positions])
        # Take kept columns from the input frame, to preserve their types.
        own = {kept_key(str(name)): name for name in self._frame.columns}
        kept = {
            name: _take(self._frame.get_column(own[key]), positions)
            for name, key in carried.cells.items()
            if key in own
        }
        result = nw.from_arrow(rows, backend=self._frame.implementation).with_columns(**kept).to_native()
        index = nw.maybe_get_index(self._frame)
        return result if index is None else result.set_axis(index[list(positions)])

    def with_scores(self, scores: pa.Table) -> Any:
        """Make a frame of the same kind from a row of scores for each post."""
        scores = scores.set_column(0, "id", pa.array(self.ids, pa.string()))
        roles = {key for cells in self.rows for key in cells}
        return self.result(scores, PassThrough.of(roles, self.keep), range(len(scores)))


def _take(column: nw.Series[Any], positions: Sequence[int]) -> nw.Series[Any]:
    """Select some rows of a column. Arrow can slice every type, but has no `take` for views such as `string_view`."""
    if not isinstance(values := column.to_native(), pa.ChunkedArray):
        return column[list(positions)]
    rows = [chunk for position in positions for chunk in values.slice(position, 1).chunks]
    return nw.from_native(pa.chunked_array([pa.chunked_array(rows, values.type).combine_chunks()]), series_only=True)


def _as_frame(table: Any) -> nw.DataFrame[Any]:
    """Wrap a table in Narwhals. It refuses duplicate column names, as a join may leave, so the last is kept."""
    if nw.dependencies.is_pandas_dataframe(table):
        return nw.from_native(table.loc[:, ~table.columns.duplicated(keep="last")], eager_only=True)
    if nw.dependencies.is_polars_dataframe(table):
        return nw.from_native(table, eager_only=True)
    if not hasattr(table, "__arrow_c_stream__"):
        raise EanbsError(f"The posts must be a pandas, Polars or Arrow table, not a {type(table).__name__}.")
    table = pa.table(table)
    last_of_each_name = {name: position for position, name in enumerate(table.column_names)}
    return nw.from_native(table.select(list(last_of_each_name.values())), eager_only=True)


def _records(frame: nw.DataFrame[Any]) -> Iterator[Record]:
    """Yield a frame's rows as Python values, since Arrow cannot hold a Pillow image or a column of mixed types."""
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = {str(column.name): _plain(column) for column in frame[start : start + _ROWS_AT_ONCE].iter_columns()}
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _plain(column: nw.Series[Any]) -> list[Any]:
    """Return a column as a list, turning pandas's various null markers into None and its arrays into lists."""
    values = (value.tolist() if hasattr(value, "tolist") else value for value in column.to_list())
    return [None if is_empty else value for value, is_empty in zip(values, column.is_null(), strict=True)]
