"""Read the posts in a pandas, Polars or Arrow table, and hand their scores back in a table of the same kind.

Neither pandas nor Polars is imported here. A caller who has such a table has the library too.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.post import Post
from eanbs.scoring.carried import Carried
from eanbs.scoring.outputs import SCHEMA
from eanbs.sources.cells import Cells
from eanbs.sources.columns import Columns
from eanbs.sources.image_files import ImageRoot
from eanbs.sources.layouts import Record
from eanbs.sources.records import read_records

_ROWS_AT_ONCE = 256


def score_frame(
    score: Callable[[Iterable[Post]], Iterator[Any]],
    table: Any,
    images: Path | None,
    columns: Mapping[str, str],
    keep: Sequence[str],
) -> Any:
    library = type(table).__module__.partition(".")[0]
    if library != "pandas" and not hasattr(table, "__arrow_c_stream__"):
        raise EanbsError(f"predict_table takes a pandas, Polars or Arrow table, not a {type(table).__name__}.")
    records = _pandas_records(table) if library == "pandas" else _arrow_records(pa.table(table))
    named = Source.checked({"path": "", "columns": columns}).columns
    wanted = Columns(("text",), ("id", "image", "url", "reach"), named, tuple(keep))
    root = ImageRoot(images) if images else ImageRoot(Path(), confined=False)
    rows: list[Cells] = []

    def posts() -> Iterator[Post]:
        for cells in read_records(records, wanted, "The table") if len(table) else ():
            yield Post(cells.get("text", ""), root.files_in_cell(cells.pop("image", "")))
            rows.append(cells)

    results = [asdict(each) for each in score(posts())]
    for number, (result, cells) in enumerate(zip(results, rows, strict=True), 1):
        result["id"] = cells.get("id", str(number))
    roles = {key for cells in rows for key in cells}
    scores = Carried.of(roles, keep).append_to(pa.Table.from_pylist(results, SCHEMA), rows)
    if library == "pandas":
        return scores.to_pandas().set_axis(table.index)
    return sys.modules["polars"].from_arrow(scores) if library == "polars" else scores


def _arrow_records(table: pa.Table) -> Callable[[], Iterator[Record]]:
    return lambda: (record for batch in table.to_batches(_ROWS_AT_ONCE) for record in batch.to_pylist())


def _pandas_records(frame: Any) -> Callable[[], Iterator[Record]]:
    """Go through a frame's own values, since Arrow cannot hold a Pillow image or a column of mixed types."""
    names = list(map(str, frame.columns))
    values = frame.astype(object).where(frame.notna(), None)

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else value

    return lambda: (dict(zip(names, map(plain, row), strict=True)) for row in values.itertuples(index=False))
