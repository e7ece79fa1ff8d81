"""Score a source's posts into a file, in chunks that outlive a kill."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from eanbs.cache import digest
from eanbs.config import Source
from eanbs.data.locations import is_remote, locate
from eanbs.data.sources import Reader
from eanbs.errors import EanbsError
from eanbs.scoring.chunks import Chunk, Scorer
from eanbs.scoring.cluster import score_on_cluster
from eanbs.scoring.engine import batched
from eanbs.scoring.outputs import writer_for

log = logging.getLogger(__name__)

CHUNK = 2048


def score_file(
    source: Source, scorer: Scorer, destination: str, scheduler: str | None = None, tolerant: bool = False
) -> Counter[str]:
    """One row for each input row, in order. Returns the count of each status."""
    write, out = writer_for(destination), locate(destination)
    reader = Reader(source, Path(), labelled=False)
    if reader.would_read(out):
        raise EanbsError(f"{out} is the input, or lies among its tables. Choose another --out.")
    survey = reader.survey(tolerant)
    survey.warn()
    if not scheduler:
        detector = scorer.detector()
        log.info("Scoring %s posts on %s at %s", f"{survey.rows:,}", detector.device, detector.precision)
    parts = out.with_name(f"{out.name}.parts")
    parts.mkdir(parents=True, exist_ok=True)
    names: list[str] = []

    with tqdm(total=survey.rows, unit=" posts", mininterval=2, smoothing=0) as progress:

        def unfinished() -> Iterator[tuple[str, Chunk]]:
            for rows in batched(reader, CHUNK):
                chunk = [(row.id, row.cells.get("text", ""), row.images) for row in rows]
                # A part is named by all that went into it, so a changed table, image, model or option never reuses one.
                versions = [reader.root.version(image) for row in rows for image in row.images]
                names.append(name := f"{digest(ascii((scorer, chunk, versions)).encode())}.part")
                if (parts / name).exists():
                    progress.initial += len(chunk)
                    progress.update(len(chunk))
                else:
                    yield name, chunk

        if scheduler:
            scored = score_on_cluster(scheduler, scorer, unfinished())
        else:
            scored = ((name, scorer(chunk, progress.update)) for name, chunk in unfinished())
        for name, table in scored:
            with _whole(parts / name, parts) as file:
                pq.write_table(table, file)
            progress.update(len(table) if scheduler else 0)
        if progress.initial:
            log.info("Resumed: %s posts were already scored.", f"{progress.initial:,}")

    statuses: Counter[str] = Counter()
    ran = set()

    def tables() -> Iterator[pa.Table]:
        for name in names:
            table = pq.ParquetFile(pa.BufferReader((parts / name).read_bytes())).read(use_threads=False)
            statuses.update(table["status"].to_pylist())
            ran.add(table.schema.metadata[b"ran"].decode())
            yield table.replace_schema_metadata()

    with _whole(out, parts) as file:
        write(tables(), file)
    _remove(parts)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    log.info("Wrote %s, scored on %s: %s", out, " and ".join(sorted(ran)), counts)
    return statuses


@contextmanager
def _whole(path: Path, parts: Path) -> Iterator[BinaryIO]:
    """The file appears at `path` only once it is complete."""
    partial = parts / f"{uuid4()}.part"
    with partial.open("wb") as file:
        yield file
        if not is_remote(partial):
            file.flush()
            os.fsync(file.fileno())
    partial.rename(path)


def _remove(parts: Path) -> None:
    for path in parts.glob("*.part"):
        path.unlink()
    with suppress(OSError):  # An object store has no folders, and a file that is not ours stays.
        parts.rmdir()
