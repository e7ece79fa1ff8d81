"""Score a source's posts into a file, in chunks that outlive a kill."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.files import replacing
from eanbs.hashing import digest
from eanbs.post import Post, batched
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.cluster import score_on_cluster
from eanbs.scoring.outputs import writer_for
from eanbs.sources.locations import locate
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import Snapshot, take_snapshot

log = logging.getLogger(__name__)

CHUNK = 2048


def score_file(source: Source, scorer: Scorer, destination: str, scheduler: str | None = None) -> Counter[str]:
    """Write one row for each input row, in order, and return the count of each status."""
    out = locate(destination)
    writer_for(out)  # A name that cannot be written is refused before the posts are read.
    reader = Reader(source, Path(), FOR_SCORING)
    if reader.would_read(out):
        raise EanbsError(f"{out} is the input, or lies among its tables. Choose another --out.")
    with take_snapshot(reader) as posts:
        posts.survey.require_right_image_root()
        return score_snapshot(posts, scorer, out, scheduler)


def score_snapshot(posts: Snapshot, scorer: Scorer, out: Path, scheduler: str | None = None) -> Counter[str]:
    posts.survey.warn()
    if not scheduler:
        detector = scorer.detector()
        log.info("Scoring %s posts on %s at %s", f"{len(posts):,}", detector.device, detector.precision)
    folder = out.with_name(f"{out.name}.parts")
    folder.mkdir(parents=True, exist_ok=True)
    parts = _score_parts(posts, scorer, folder, scheduler)
    statuses = _join_parts(parts, folder, out)
    for path in folder.glob("*.part"):
        path.unlink()
    with suppress(OSError):  # An object store has no folders, and a file that is not ours stays.
        folder.rmdir()
    return statuses


def _score_parts(posts: Snapshot, scorer: Scorer, folder: Path, scheduler: str | None) -> list[Path]:
    """Give each chunk a file of scores in `folder`, unless an earlier run has, and return these files in order."""
    parts = []
    resumed = 0
    with tqdm(total=len(posts), unit=" posts", mininterval=2, smoothing=0) as progress:

        def unfinished() -> Iterator[tuple[Path, list[Post]]]:
            nonlocal resumed
            for rows in batched(posts, CHUNK):
                chunk = [row.post for row in rows]
                # A part is named by all that went into it, so a changed table, image, model or option never reuses one.
                versions = [posts.reader.images.file_version(image) for row in rows for image in row.images]
                part = folder / f"{digest(ascii((scorer, chunk, versions)).encode())}.part"
                parts.append(part)
                if part.exists():
                    resumed += len(chunk)
                    progress.initial = resumed  # The rate and the time left count only this run's work.
                    progress.update(len(chunk))
                else:
                    yield part, chunk

        if scheduler:
            scored = score_on_cluster(scheduler, scorer, unfinished())
        else:
            scored = ((part, scorer(chunk, progress.update)) for part, chunk in unfinished())
        for part, table in scored:
            with replacing(part, _draft_in(folder)) as draft, draft.open("wb") as file:
                pq.write_table(table, file)
            if scheduler:
                progress.update(len(table))
    if resumed:
        log.info("Resumed: %s posts were already scored.", f"{resumed:,}")
    return parts


def _join_parts(parts: list[Path], folder: Path, out: Path) -> Counter[str]:
    statuses: Counter[str] = Counter()
    familiar: Counter[bool | None] = Counter()
    devices = set()

    def tables() -> Iterator[pa.Table]:
        for part in parts:
            table = pq.ParquetFile(pa.BufferReader(part.read_bytes())).read(use_threads=False)
            statuses.update(table["status"].to_pylist())
            familiar.update(table["familiar"].to_pylist())
            devices.add(table.schema.metadata[b"ran"].decode())
            yield table.replace_schema_metadata()

    with replacing(out, _draft_in(folder)) as draft, draft.open("wb") as file:
        writer_for(out)(tables(), file)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    log.info("Wrote %s, scored on %s: %s", out, " and ".join(sorted(devices)), counts)
    log.info("%s", _describe_familiarity(familiar))
    return statuses


def _describe_familiarity(counts: Counter[bool | None]) -> str:
    if counts[None]:
        return "This bundle cannot tell unfamiliar posts, so it gives them verdicts too. A newly trained one can."
    share = counts[False] / counts.total()
    return f"{share:.0%} of the posts ({counts[False]:,}) are unfamiliar to the model, and have the verdict review."


def _draft_in(folder: Path) -> Path:
    """Name a draft among the parts, so that the run that finishes the job also removes the drafts of killed ones."""
    return folder / f"{uuid4()}.part"
