"""Score one day's folder of the inbox."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eanbs.bundle import Manifest
from eanbs.curation.ledger import count_values
from eanbs.curation.parquet import read_parquet
from eanbs.desk.storage.forgetting import first_day_kept
from eanbs.errors import NIGHTLY, EanbsError, options_as_settings
from eanbs.operations import checks
from eanbs.operations.arrivals import Arrival, days_in, reading_settings, receipt
from eanbs.operations.day import Day
from eanbs.operations.releases import Release
from eanbs.scoring.batch import score_snapshot, scores_output
from eanbs.storage.files import DAY_SECONDS, remove_drafts, replacing, write_text


class BadInput(EanbsError):
    """A day has no readable posts, or its files are incomplete."""


@dataclass(frozen=True)
class ScoredDay:
    path: Path
    statuses: dict[str, int]
    verdicts: dict[str, int]
    unfamiliar_share: float | None
    checks: dict[str, checks.CheckResult]


def score_day(day: Day, release: Release) -> ScoredDay:
    """Score and check a day. If scoring fails, the day's earlier scores are kept."""
    workspace, settings, arrival = day.workspace, day.settings, day.arrival
    if obstacle := arrival.obstacle(settings.settle_seconds):
        raise BadInput(f"{day.name} may be half written: {obstacle}.")
    scores_output(day.scores, keep=None).require_replaceable()
    manifest = Manifest.load(release.bundle)
    # The temporary file has a fixed name, so that a retry resumes from the finished chunks beside it.
    with options_as_settings(NIGHTLY), replacing(day.scores, workspace.scores / f".{day.name}.parquet") as draft:
        try:
            posts = day.posts
        except EanbsError as error:
            raise BadInput(*error.args) from error
        posts.survey.warn(reads_images=manifest.reads_pictures)
        statuses = score_snapshot(posts, day.scorer(release), draft)
        scores = read_parquet(draft)
        results = {
            "input": checks.check_input(scores, posts.survey),
            "images": checks.check_images(scores, posts.survey, manifest, settings.max_bad_images),
            "drift": checks.check_drift(scores, posts, manifest, settings),
        }
        if Arrival.of(day.folder).fingerprint != arrival.fingerprint:
            raise EanbsError(f"The files of {day.name} changed while they were scored, so those scores were discarded.")
    misread = results["input"].problems or results["images"].problems
    made_from = f"{arrival.fingerprint} {reading_settings(settings)}" if misread else arrival.fingerprint
    write_text(receipt(workspace.scores, day.name), made_from)
    _tidy_scores(day)
    verdicts = count_values(
        scores.select(pl.concat_str("verdict", "reason", separator=": ", ignore_nulls=True))["verdict"]
    )
    return ScoredDay(day.scores, dict(statuses), verdicts, scores.select((~pl.col("familiar")).mean()).item(), results)


def _tidy_scores(day: Day) -> None:
    """Delete old temporary files and expired days. Receipts stay, so that the sensor does not rescore those days."""
    remove_drafts(day.workspace.scores, older_than=7 * DAY_SECONDS)
    if retention := day.settings.retention_days:
        for sample in day.workspace.recent_days.glob("[0-9]*.parquet"):
            if sample.name[:10] < str(first_day_kept(retention)):
                sample.unlink(missing_ok=True)
        for folder in (day.workspace.scores, day.workspace.matches):
            for old in days_in(folder):
                if old < first_day_kept(retention) and str(old) != day.name:
                    (folder / f"{old}.parquet").unlink(missing_ok=True)
