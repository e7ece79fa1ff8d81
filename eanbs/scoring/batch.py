"""Score a source's posts into a file."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from eanbs.config import Source
from eanbs.jobs.output import ABOUT, Output
from eanbs.jobs.running import Tables, posts_for, run_job
from eanbs.post import ImageProblem
from eanbs.preprocessing.images.formats import NEEDS_MEDIA_EXTRA
from eanbs.scoring.columns import SCHEMA, PassThrough
from eanbs.scoring.detector import Detector
from eanbs.scoring.fit_check import FitCheck
from eanbs.sources.files.locations import locate
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import Snapshot
from eanbs.verdicts import expected_prevalence

log = logging.getLogger(__name__)

_FIRST_COLUMNS = frozenset(SCHEMA.names[:7])
"""The columns that every release has written."""


def scores_output(path: Path, keep: Sequence[str] | None = ()) -> Output:
    """Describe a file of scores with the columns to `keep`. None means that it may have any."""
    allowed = None if keep is None else frozenset((*SCHEMA.names, *PassThrough.of(("url", "reach"), keep).cells))
    return Output(path, "scores", _FIRST_COLUMNS, allowed)


def score_file(
    source: Source, detector: Detector, destination: str, scheduler: str | None = None, keep: Sequence[str] = ()
) -> Counter[str]:
    """Write one row for each input row, in order, and return the count of each status."""
    out = locate(destination)
    reader, manifest = Reader(source, Path(), FOR_SCORING, keep), detector.manifest
    with posts_for(reader, scores_output(out, keep), manifest.reads_pictures) as posts:
        counts = score_snapshot(posts, detector.only_for(posts), out, scheduler)
    if notice := manifest.policy.why_no_fake(detector.fake_share):
        log.warning("%s", notice)
    return counts


def score_snapshot(
    posts: Snapshot, detector: Detector, out: Path, scheduler: str | None = None, checks_fit: bool = True
) -> Counter[str]:
    """Score posts into a file. Only a caller that evaluates the verdicts against labels may turn `checks_fit` off."""
    if not scheduler:
        log.info("Scoring %s posts on %s at %s", f"{len(posts):,}", detector.device, detector.precision)
    types = posts.reader.report.types if out.suffix.lower() == ".parquet" else None
    carried = PassThrough.of(posts.survey.roles, posts.reader.keep, types)
    audit = Audit(detector)

    def finish(read: Callable[[], Tables]) -> Tables:
        for table in read():
            audit.note(table, checks_fit)
        rows = iter(posts)
        for table in read():
            cells = [row.cells for row in islice(rows, len(table))] if carried.cells else []
            scores = audit.settle(table)
            yield carried.append_to(scores, cells).replace_schema_metadata({ABOUT: audit.record()})

    run_job(detector.score_chunk, posts, scores_output(out, posts.reader.keep), scheduler, finish)
    audit.log_summary(out)
    return audit.counts["status"]


class Audit:
    """Audits a job in two passes: call `note` on every chunk, then `settle` on each."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._manifest = detector, detector.manifest
        self._policy, self._share = self._manifest.policy, expected_prevalence(detector.fake_share)
        self._fit = FitCheck(self._share, self._policy.verdict_precision)
        self._ran_on: set[str] = set()
        self.counts: dict[str, Counter[Any]] = defaultdict(Counter)

    def note(self, chunk: pa.Table, checks_fit: bool) -> None:
        self._ran_on.add(chunk.schema.metadata[b"ran"].decode())
        if checks_fit:
            self._fit.add(chunk)

    def settle(self, scores: pa.Table) -> pa.Table:
        """Finalise and count a chunk of scores, withholding verdicts if the model does not fit the job's posts."""
        scores = self._fit.settle(scores)
        for name in ("status", "image_problem", "familiar", "verdict", "reason"):
            self.counts[name].update(scores[name].to_pylist())
        return scores

    def record(self) -> str:
        about = {
            "model": self._detector.model,
            "ran_on": sorted(self._ran_on),
            "fake_share": self._share,
            "verdict_precision": self._policy.verdict_precision,
            "thresholds": {case: each.model_dump() for case, each in self._detector.thresholds.items()},
            "claims": self._fit.claims,
            "flagged_claims": self._fit.flagged,
            "verdicts_withheld": bool(self._fit.problem()),
            "pictures_beside_texts": self._manifest.looks_at_picture(has_text=True),
        }
        return json.dumps(about, indent=1)

    def log_summary(self, out: Path) -> None:
        log.info("Wrote %s, scored on %s: %s", out, " and ".join(sorted(self._ran_on)), self._listed("status"))
        if self.counts["image_problem"][ImageProblem.UNSUPPORTED.value]:
            log.warning("Some images are unsupported. %s", NEEDS_MEDIA_EXTRA)
        if self.counts["familiar"][None]:
            log.info(
                "This bundle cannot tell unfamiliar posts, so it gives them verdicts too. A newly trained one can."
            )
        if (whole := self.counts["status"]["ok"]) and not self._manifest.looks_at_picture(has_text=True):
            log.info("This model did not look at the pictures of %s posts, beyond any words in them.", f"{whole:,}")
        log.info("Verdicts, expecting %s of fakes: %s", f"{self._share:.1%}", self._listed("verdict"))
        if reasons := self._listed("reason"):
            log.info("Reasons for review: %s", reasons)
        if problem := self._fit.problem():
            log.warning("%s", problem)

    def _listed(self, column: str) -> str:
        return ", ".join(f"{count:,} {value}" for value, count in self.counts[column].most_common() if value)
