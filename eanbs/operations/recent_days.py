"""Sample the inbox's latest days as a training feed. The sample is a copy, so no upload changes a stage's input."""

import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from eanbs.config import MAX_FEED_POSTS, Nightly, Source
from eanbs.desk.storage.forgetting import first_day_kept
from eanbs.errors import NIGHTLY, EanbsError, options_as_settings
from eanbs.operations.arrivals import Arrival, days_in, reading_settings
from eanbs.post import batched, first_usable
from eanbs.preprocessing.images.image_bytes import read_file
from eanbs.sources.forgotten import Forgotten
from eanbs.sources.reader import FOR_FEED, Reader, Row, sample_rows
from eanbs.sources.snapshot import take_snapshot
from eanbs.storage.files import atomic_path
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

_SCHEMA = pa.schema({"id": pa.string(), "text": pa.string(), "image": pa.binary()})


def sample_recent_days(workspace: Workspace, settings: Nightly) -> None:
    """Keep one table for each of the latest days, even if the day has left the inbox. Only changed days are read."""
    inbox = workspace.root / settings.inbox
    tables = {table.name[:10]: table for table in workspace.recent_days.glob("[!.]*.parquet")}
    first = str(first_day_kept(settings.retention_days)) if settings.retention_days else ""
    for day in (each for each in map(str, days_in(inbox)[: settings.feed_days]) if each >= first):
        version = f"{Arrival.of(inbox / day).fingerprint}-{reading_settings(settings)}-{settings.feed_days}"
        tables[day] = workspace.recent_days / f"{day}-{version}.parquet"
        if not tables[day].exists():
            try:
                with options_as_settings(NIGHTLY):
                    _write_sample(workspace, settings.source(day), MAX_FEED_POSTS // settings.feed_days, tables[day])
            except EanbsError as error:  # The day's own run reports this, and it must not stop a retraining.
                log.warning("%s is left out of the sample of the feed: %s", day, error)
    latest = sorted((table for day, table in tables.items() if day >= first), reverse=True)[: settings.feed_days]
    for table in set(workspace.recent_days.glob("*")).difference(latest):
        table.unlink()


def _write_sample(workspace: Workspace, source: Source, count: int, table: Path) -> None:
    with take_snapshot(Reader(source, workspace.root, FOR_FEED), forgotten=Forgotten(workspace.root)) as posts:
        table.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(table) as draft, pq.ParquetWriter(draft, _SCHEMA) as writer:
            for rows in batched(sample_rows(posts, count), 16):
                writer.write_table(pa.Table.from_pylist(list(map(_with_its_image, rows)), _SCHEMA))


def _with_its_image(row: Row) -> dict[str, object]:
    image = first_usable(row.images, read_file)
    return {"id": row.id, "text": row.post.text, "image": image if isinstance(image, bytes) else None}
