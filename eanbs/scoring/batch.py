"""Score a source's posts into a file, in chunks that outlive a kill."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa

from eanbs.config import Source
from eanbs.errors import EanbsError, Option
from eanbs.files import replacing
from eanbs.post import ImageProblem
from eanbs.preprocessing.formats import NEEDS_MEDIA_EXTRA
from eanbs.scoring.carried import Carried
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.outputs import require_replaceable, writer_for
from eanbs.scoring.parts import parts_of
from eanbs.scoring.resuming import fill_parts
from eanbs.sources.locations import locate
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import Snapshot, take_snapshot

log = logging.getLogger(__name__)


def score_file(
    source: Source, scorer: Scorer, destination: str, scheduler: str | None = None, keep: Sequence[str] = ()
) -> Counter[str]:
    """Write one row for each input row, in order, and return the count of each status."""
    out = locate(destination)
    reader = Reader(source, Path(), FOR_SCORING, keep)
    if reader.would_read(out):
        raise EanbsError(f"{out} is the input, or lies among its tables. Choose another ", Option("out"), ".")
    require_replaceable(out, Carried.of((), keep).cells)
    with take_snapshot(reader) as posts:
        posts.survey.require_right_image_root()
        return score_snapshot(posts, scorer, out, scheduler)


def score_snapshot(posts: Snapshot, scorer: Scorer, out: Path, scheduler: str | None = None) -> Counter[str]:
    posts.survey.warn()
    with parts_of(out) as parts:
        if not scheduler:
            detector = scorer.detector()
            log.info("Scoring %s posts on %s at %s", f"{len(posts):,}", detector.device, detector.precision)
        names = fill_parts(posts, scorer, parts, scheduler)
        carried = Carried.of(posts.survey.roles, posts.reader.keep)
        require_replaceable(out, carried.cells)  # The job may have taken hours.
        return _join_parts(_with_carried(map(parts.read, names), posts, carried), parts.draft(), out)


def _with_carried(tables: Iterator[pa.Table], posts: Snapshot, carried: Carried) -> Iterator[pa.Table]:
    rows = iter(posts)
    for table in tables:
        yield carried.append_to(table, [row.cells for row in islice(rows, len(table))]) if carried.cells else table


def _join_parts(parts: Iterator[pa.Table], draft_path: Path, out: Path) -> Counter[str]:
    statuses: Counter[str] = Counter()
    familiar: Counter[bool | None] = Counter()
    devices, problems = set(), set()

    def tables() -> Iterator[pa.Table]:
        for table in parts:
            problems.update(table["image_problem"].unique().to_pylist())
            statuses.update(table["status"].to_pylist())
            familiar.update(table["familiar"].to_pylist())
            devices.add(table.schema.metadata[b"ran"].decode())
            yield table.replace_schema_metadata()

    with replacing(out, draft_path) as draft, draft.open("wb") as file:
        writer_for(out)(tables(), file)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    log.info("Wrote %s, scored on %s: %s", out, " and ".join(sorted(devices)), counts)
    if ImageProblem.UNSUPPORTED.value in problems:
        log.warning("Some images are unsupported. %s", NEEDS_MEDIA_EXTRA)
    log.info("%s", _describe_familiarity(familiar))
    return statuses


def _describe_familiarity(counts: Counter[bool | None]) -> str:
    if counts[None]:
        return "This bundle cannot tell unfamiliar posts, so it gives them verdicts too. A newly trained one can."
    share = counts[False] / counts.total()
    return f"{share:.0%} of the posts ({counts[False]:,}) are unfamiliar to the model, and have the verdict review."
