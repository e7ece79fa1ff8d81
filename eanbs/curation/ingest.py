"""Pack the sources' rows and images into the workspace."""

import logging
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from pathlib import Path

import polars as pl
from tqdm import tqdm

from eanbs.config import Params, Role, Source
from eanbs.curation.ledger import KEPT, drop, tally
from eanbs.data.columns import Columns
from eanbs.data.dates import parse_dates
from eanbs.data.image_files import Reference
from eanbs.data.labels import label_meanings, require_both_labels, split_name
from eanbs.data.shards import ShardWriter
from eanbs.data.sources import Reader
from eanbs.data.tables import read_table
from eanbs.errors import EanbsError
from eanbs.preprocessing.images import UnusableImage, read_file
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

_CELLS: tuple[Role, ...] = ("text", "label", "event", "created_at", "split")
_SCHEMA: dict[str, pl.DataType] = {
    "id": pl.String(),
    **{str(role): pl.String() for role in _CELLS},
    "candidates": pl.List(pl.String),
}


def run(workspace: Workspace, params: Params) -> Summary:
    with ShardWriter(workspace.images) as shards:

        @lru_cache(maxsize=2**16)
        def pack(reference: Reference) -> str:
            """The image's key, or the reason that it has none."""
            try:
                return shards.add(read_file(reference)) if isinstance(reference, Path) else reference
            except UnusableImage as error:
                return str(error)

        parts = [
            _read(source, workspace.root, pack).with_columns(source=pl.lit(number, pl.Int32))
            for number, source in enumerate(params.sources)
        ]
    rows = drop(pl.concat(parts).with_columns(reason=pl.lit(None, pl.String)), pl.col("label").is_null(), "no_label")
    if params.split.file:
        rows = _apply_split_file(rows, workspace.root / params.split.file)
    require_both_labels(rows.filter(KEPT)["label"].unique(), "post")
    rows.with_row_index("row").write_parquet(workspace.rows)
    return {**tally(rows), "images": len(shards)}


def _read(source: Source, base: Path, pack: Callable[[Reference], str]) -> pl.DataFrame:
    stream = iter(tqdm(Reader(source, base, labelled=True), desc="Reading", unit=" rows", mininterval=2))
    chunks = [pl.DataFrame(schema=_SCHEMA)]
    while chunk := list(islice(stream, 50_000)):
        columns = {str(role): [row.cells.get(role, "") for row in chunk] for role in _CELLS}
        candidates = [[pack(image) for image in row.images] for row in chunk]
        chunks.append(pl.DataFrame({"id": [row.id for row in chunk], **columns, "candidates": candidates}, _SCHEMA))
    rows = pl.concat(chunks)

    dates, problem = parse_dates(rows["created_at"].to_list())
    if problem:
        log.warning("Some dates in %s are left blank: %s", source.path, problem)
    splits = {value: split_name(value, source.path) for value in rows["split"].unique()}
    return rows.with_columns(
        pl.col("label").replace_strict(label_meanings(rows["label"].unique(), source), return_dtype=pl.Int8),
        pl.col("split").replace_strict(splits, return_dtype=pl.String),
        pl.col("event").replace_strict({each: _event(each) for each in rows["event"].unique()}, return_dtype=pl.String),
        created_at=pl.Series(dates, dtype=pl.Datetime("us", "UTC")),
    )


def _event(name: str) -> str | None:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()) or None


def _apply_split_file(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    given: dict[str, tuple[str | None, str | None]] = {}
    for cells in read_table(path, Columns(required=("id", "split"), optional=("event",))):
        place = split_name(cells["split"], str(path)), _event(cells.get("event", ""))
        if given.setdefault(cells["id"], place) != place:
            raise EanbsError(f"{path} lists the id {cells['id']!r} twice, differently. Keep one of the rows.")
    schema = dict.fromkeys(("id", "given_split", "given_event"), pl.String)
    table = pl.DataFrame([(key, *place) for key, place in given.items()], schema, orient="row")
    rows = rows.join(table, on="id", how="left", maintain_order="left")
    if rows["given_split"].is_null().all():
        raise EanbsError(f"No id in {path} is a post's id: it has {table['id'][0]!r}, the posts {rows['id'][0]!r}.")
    rows = rows.with_columns(split="given_split", event=pl.coalesce("given_event", "event"))
    return drop(rows, pl.col("split").is_null(), "not_in_split_file").drop("given_split", "given_event")
