"""The stage `ingest`: pack the sources' rows and images into the workspace."""

import logging
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path

import polars as pl
from tqdm import tqdm

from eanbs.config import MAX_FEED_POSTS, Params, Role
from eanbs.curation.ledger import KEPT, drop, tally
from eanbs.curation.shards import ShardWriter
from eanbs.errors import EanbsError
from eanbs.post import ImageFile, ImageProblem, UnusableImage, batched
from eanbs.preprocessing.images.image_bytes import read_file
from eanbs.sources import forgotten
from eanbs.sources.reader import sample_rows
from eanbs.sources.roles.columns import Columns
from eanbs.sources.roles.dates import parse_dates
from eanbs.sources.roles.labels import label_meanings, require_both_labels, split_name
from eanbs.sources.snapshot import Snapshot
from eanbs.sources.tables import read_table
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

NamedImage = dict[str, str]
"""An image that a row references: the `key` of its file in the shards, or the `problem` in reading it."""

_CELLS: tuple[Role, ...] = ("text", "label", "event", "created_at", "split")
_SCHEMA: dict[str, pl.DataType] = {
    "id": pl.String(),
    **{str(role): pl.String() for role in _CELLS},
    "named_images": pl.List(pl.Struct({"key": pl.String, "problem": pl.String})),
    "reason": pl.String(),
}


def run(workspace: Workspace, params: Params, sources: Sequence[Snapshot], feed: Sequence[Snapshot]) -> Summary:
    with ShardWriter(workspace.images) as shards:

        @lru_cache(maxsize=2**16)
        def pack(image: ImageFile) -> NamedImage:
            if isinstance(image, ImageProblem):
                return {"problem": image.value}
            try:
                return {"key": shards.add(read_file(image))}
            except UnusableImage as error:
                return {"problem": error.problem.value}

        parts = [_read(each, pack).with_columns(source=pl.lit(number, pl.Int32)) for number, each in enumerate(sources)]
        sample = sample_rows(chain(*feed), MAX_FEED_POSTS)
        unlabelled = [{"id": row.id, "text": row.text, "named_images": list(map(pack, row.images))} for row in sample]
    rows = pl.concat(parts).select(pl.exclude("reason"), "reason")
    rows = drop(rows, pl.col("label").is_null(), "no_label")
    if params.split.file:
        rows = _apply_split_file(rows, workspace.root / params.split.file)
    require_both_labels(rows.filter(KEPT)["label"].unique(), "post")
    of_the_feed = pl.DataFrame(unlabelled, {name: _SCHEMA[name] for name in ("id", "text", "named_images")})
    rows = pl.concat([rows, of_the_feed.with_columns(reason=pl.lit("feed"))], how="diagonal")
    rows.with_row_index("row").write_parquet(workspace.rows)
    mappings = [
        f"{Path(tables[0]).name}: {mapping}"
        for each in (*sources, *feed)
        for mapping, tables in each.reader.report.mappings.items()
    ]
    return {**tally(rows), "images": len(shards), "mappings": mappings}


def _read(snapshot: Snapshot, pack: Callable[[ImageFile], NamedImage]) -> pl.DataFrame:
    source = snapshot.reader.source
    chunks = [pl.DataFrame(schema=_SCHEMA)]
    for chunk in batched(tqdm(snapshot, desc="Packing", unit=" rows", mininterval=2), 50_000):
        columns = {
            "id": [row.id for row in chunk],
            **{str(role): [row.cells.get(role, "") for row in chunk] for role in _CELLS},
            "named_images": [[pack(image) for image in row.images] for row in chunk],
            "reason": [forgotten.FLAG if forgotten.FLAG in row.cells else None for row in chunk],
        }
        chunks.append(pl.DataFrame(columns, _SCHEMA))
    rows = pl.concat(chunks)

    dates, problem = parse_dates(rows["created_at"].to_list())
    if problem:
        log.warning("Some dates in %s are left blank: %s", source.path, problem)
    splits = {value: split_name(value, source.path) for value in rows["split"].unique()}
    label = pl.col("label").replace_strict(label_meanings(rows["label"].unique(), source), return_dtype=pl.Int8)
    return drop(rows, label.is_null() & (pl.col("label").str.strip_chars() != ""), "skipped_label").with_columns(
        label,
        pl.col("split").replace_strict(splits, return_dtype=pl.String),
        pl.col("event").replace_strict(
            {each: event_name(each) for each in rows["event"].unique()}, return_dtype=pl.String
        ),
        created_at=pl.Series(dates, dtype=pl.Datetime("us", "UTC")),
    )


def event_name(name: str) -> str | None:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()) or None


def _apply_split_file(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    given: dict[str, tuple[str | None, str | None]] = {}
    for cells in read_table(path, Columns(required=("id", "split"), optional=("event",))):
        place = split_name(cells["split"], str(path)), event_name(cells.get("event", ""))
        if given.setdefault(cells["id"], place) != place:
            raise EanbsError(f"{path} lists the id {cells['id']!r} twice, differently. Keep one of the rows.")
    schema = dict.fromkeys(("id", "given_split", "given_event"), pl.String)
    table = pl.DataFrame([(key, *place) for key, place in given.items()], schema, orient="row")
    rows = rows.join(table, on="id", how="left", maintain_order="left")
    if rows["given_split"].is_null().all():
        raise EanbsError(f"No id in {path} is a post's id: it has {table['id'][0]!r}, the posts {rows['id'][0]!r}.")
    rows = rows.with_columns(split="given_split", event=pl.coalesce("given_event", "event"))
    return drop(rows, pl.col("split").is_null(), "not_in_split_file").drop("given_split", "given_event")
