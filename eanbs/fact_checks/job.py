"""Match a source's posts into a file, as a batch job like scoring."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.fact_checks.index import index_version, open_index
from eanbs.fact_checks.matching import SCHEMA, Matcher, as_rows
from eanbs.fact_checks.ranking import COEFFICIENTS
from eanbs.jobs.output import Output
from eanbs.jobs.running import Tables, posts_for, run_job
from eanbs.post import Post
from eanbs.scoring.columns import PassThrough
from eanbs.scoring.detector import Detector
from eanbs.sources.files.locations import locate
from eanbs.sources.reader import FOR_FEED, Reader
from eanbs.sources.snapshot import Snapshot
from eanbs.storage.hashing import hash_file

log = logging.getLogger(__name__)

_FIRST_COLUMNS = frozenset(SCHEMA.names[:7])
"""The columns that every release has written."""


def match_file(
    source: Source, index: Path, destination: str, scheduler: str | None = None, keep: Sequence[str] = ()
) -> int:
    """Write up to five rows for each post, in order, and return the number of posts that have `same_claim`."""
    out = locate(destination)
    open_index(index)  # Fail on a bad index before any work.
    with posts_for(Reader(source, Path(), FOR_FEED, keep), _output(out, keep)) as posts:
        return match_snapshot(posts, index, out, scheduler)


def match_snapshot(
    posts: Snapshot, index: Path, out: Path, scheduler: str | None = None, detector: Detector | None = None
) -> int:
    """Match a snapshot's posts into `out`. Pass the `detector` that has scored them to reuse its cached OCR."""
    keep, types = posts.reader.keep, posts.reader.report.types if out.suffix.lower() == ".parquet" else None
    carried, flagged = PassThrough.of((), keep, types, own=SCHEMA.names), 0

    def finish(read: Callable[[], Tables]) -> Tables:
        nonlocal flagged
        rows = iter(posts)
        for table in read():
            flagged += pc.count_distinct(table.filter(pc.field("same_claim"))["post"]).as_py()
            cells = [row.cells for row in islice(rows, int(table.schema.metadata[b"posts"]))]
            own = [cells[post] for post in table["post"].to_pylist()]
            yield carried.append_to(table.drop_columns("post"), own).replace_schema_metadata()

    version = f"{index_version(index)} {hash_file(COEFFICIENTS)}"
    job = _MatchChunk(Matcher(index.resolve(), version), version, detector)
    run_job(job, posts, _output(out, None if detector else keep), scheduler, finish)
    log.info("Wrote %s: %s of %s posts state a checked claim.", out, f"{flagged:,}", f"{len(posts):,}")
    return flagged


def _output(path: Path, keep: Sequence[str] | None) -> Output:
    """Describe a file of matches with the columns to `keep`. None means that it may have any."""
    allowed = None if keep is None else frozenset((*SCHEMA.names, *PassThrough.of((), keep, own=SCHEMA.names).cells))
    return Output(path, "matches", _FIRST_COLUMNS, allowed)


@dataclass(frozen=True)
class _MatchChunk:
    matcher: Matcher = field(repr=False)
    version: str
    """That of the index and of the coefficients."""
    detector: Detector | None

    def __call__(self, chunk: list[Post], on_post: Callable[[], object] = lambda: None) -> pa.Table:
        matcher, detector = self.matcher, self.detector
        examiner = detector.engine().examiner if detector and detector.manifest.inputs.reads_words else None
        matches = []
        for own in matcher.match_posts(chunk, examiner):
            matches.append(own)
            on_post()
        if f"{matcher.version} {hash_file(COEFFICIENTS)}" != self.version:
            raise EanbsError(f"{matcher.folder} is not the index that this job started with. Run the job again.")
        return as_rows((post.id for post in chunk), matches).replace_schema_metadata({"posts": str(len(chunk))})
