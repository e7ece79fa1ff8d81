"""Score a source's posts into a file."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from eanbs.config import Source
from eanbs.jobs.frame import Tables, posts_for, run_job
from eanbs.jobs.output import Output
from eanbs.post import ImageProblem
from eanbs.preprocessing.formats import NEEDS_MEDIA_EXTRA
from eanbs.scoring.columns import SCHEMA, Carried
from eanbs.scoring.scorer import Scorer
from eanbs.sources.locations import locate
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import Snapshot

log = logging.getLogger(__name__)

_FIRST_COLUMNS = frozenset(SCHEMA.names[:7])
"""Every release has written these."""


def scores_output(path: Path, keep: Sequence[str] | None = ()) -> Output:
    """Describe a file of scores with the columns to `keep`. None means that it may have any."""
    allowed = None if keep is None else frozenset((*SCHEMA.names, *Carried.of(("url", "reach"), keep).cells))
    return Output(path, "scores", _FIRST_COLUMNS, allowed)


def score_file(
    source: Source, scorer: Scorer, destination: str, scheduler: str | None = None, keep: Sequence[str] = ()
) -> Counter[str]:
    """Write one row for each input row, in order, and return the count of each status."""
    out = locate(destination)
    with posts_for(Reader(source, Path(), FOR_SCORING, keep), scores_output(out, keep)) as posts:
        return score_snapshot(posts, scorer, out, scheduler)


def score_snapshot(posts: Snapshot, scorer: Scorer, out: Path, scheduler: str | None = None) -> Counter[str]:
    if not scheduler:
        detector = scorer.detector()
        log.info("Scoring %s posts on %s at %s", f"{len(posts):,}", detector.device, detector.precision)
    carried = Carried.of(posts.survey.roles, posts.reader.keep)
    statuses: Counter[str] = Counter()
    familiar: Counter[bool | None] = Counter()
    devices, problems = set(), set()

    def finish(tables: Tables) -> Tables:
        rows = iter(posts)
        for table in tables:
            problems.update(table["image_problem"].unique().to_pylist())
            statuses.update(table["status"].to_pylist())
            familiar.update(table["familiar"].to_pylist())
            devices.add(table.schema.metadata[b"ran"].decode())
            cells = [row.cells for row in islice(rows, len(table))] if carried.cells else []
            yield carried.append_to(table.replace_schema_metadata(), cells)

    run_job(scorer, posts, scores_output(out, posts.reader.keep), scheduler, finish)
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
