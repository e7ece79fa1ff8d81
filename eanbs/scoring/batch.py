"""Score a source's posts into a file."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from eanbs.bundle import Manifest
from eanbs.config import Source
from eanbs.jobs.frame import Tables, posts_for, run_job
from eanbs.jobs.output import ABOUT, Output
from eanbs.scoring.audit import Audit
from eanbs.scoring.columns import SCHEMA, Carried
from eanbs.scoring.scorer import Scorer
from eanbs.sources.files.locations import locate
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import Snapshot

log = logging.getLogger(__name__)

_FIRST_COLUMNS = frozenset(SCHEMA.names[:7])
"""The columns that every release has written."""


def scores_output(path: Path, keep: Sequence[str] | None = ()) -> Output:
    """Describe a file of scores with the columns to `keep`. None means that it may have any."""
    allowed = None if keep is None else frozenset((*SCHEMA.names, *Carried.of(("url", "reach"), keep).cells))
    return Output(path, "scores", _FIRST_COLUMNS, allowed)


def score_file(
    source: Source, scorer: Scorer, destination: str, scheduler: str | None = None, keep: Sequence[str] = ()
) -> Counter[str]:
    """Write one row for each input row, in order, and return the count of each status."""
    out = locate(destination)
    reader, manifest = Reader(source, Path(), FOR_SCORING, keep), Manifest.load(scorer.bundle)
    with posts_for(reader, scores_output(out, keep), manifest.reads_pictures) as posts:
        counts = score_snapshot(posts, scorer, out, scheduler)
    if notice := manifest.policy.why_no_fake(scorer.fake_share):
        log.warning("%s", notice)
    return counts


def score_snapshot(
    posts: Snapshot, scorer: Scorer, out: Path, scheduler: str | None = None, checks_fit: bool = True
) -> Counter[str]:
    """Score posts into a file. Only a caller that evaluates the verdicts against labels may turn `checks_fit` off."""
    scorer = scorer.only_for(posts)
    if not scheduler:
        detector = scorer.detector()
        log.info("Scoring %s posts on %s at %s", f"{len(posts):,}", detector.device, detector.precision)
    types = posts.reader.findings.types if out.suffix.lower() == ".parquet" else None
    carried, audit = Carried.of(posts.survey.roles, posts.reader.keep, types), Audit(scorer)

    def finish(read: Callable[[], Tables]) -> Tables:
        for table in read():
            audit.note(table, checks_fit)
        rows = iter(posts)
        for table in read():
            cells = [row.cells for row in islice(rows, len(table))] if carried.cells else []
            scores = audit.settle(table)
            yield carried.append_to(scores, cells).replace_schema_metadata({ABOUT: audit.record()})

    run_job(scorer, posts, scores_output(out, posts.reader.keep), scheduler, finish)
    audit.log_summary(out)
    return audit.counts["status"]
