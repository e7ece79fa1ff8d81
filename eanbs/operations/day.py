"""The steps for one day of the inbox: score it, match it with fact-checks, and add it to the desk.

They share one snapshot of the day's tables.
"""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress
from pathlib import Path

import polars as pl

from eanbs.bundle import Manifest
from eanbs.config import Nightly
from eanbs.curation.ledger import count_values
from eanbs.curation.parquet import read_parquet
from eanbs.desk.adding import addition
from eanbs.desk.adding.fact_checks import match_items
from eanbs.desk.adding.items import SCORE_COLUMNS
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.forgetting import first_day_kept
from eanbs.desk.storage.schema import POSTS
from eanbs.errors import NIGHTLY, EanbsError, options_as_settings
from eanbs.fact_checks.job import match_snapshot
from eanbs.fact_checks.matching import Matcher
from eanbs.operations import checks
from eanbs.operations.arrivals import Arrival, days_in, reading_settings, receipt
from eanbs.operations.releases import Release
from eanbs.runtime import chosen_device
from eanbs.scoring.batch import score_snapshot, scores_output
from eanbs.scoring.detector import Detector
from eanbs.sources.forgotten import FLAG, Forgotten
from eanbs.sources.reader import FOR_REVIEW, FOR_SCORING, Reader, Roles
from eanbs.sources.snapshot import Snapshot, take_snapshot
from eanbs.storage.files import DAY_SECONDS, atomic_path, remove_drafts, write_text
from eanbs.workspace import Workspace


class Day(ExitStack):
    def __init__(self, workspace: Workspace, settings: Nightly, name: str) -> None:
        super().__init__()
        self.workspace, self.settings, self.name = workspace, settings, name
        self.folder = workspace.root / settings.inbox / name
        self.arrival = Arrival.of(self.folder)
        self.detector = cache(self._detector)

    @property
    def scores(self) -> Path:
        return self.workspace.scores / f"{self.name}.parquet"

    @cached_property
    def posts_for_the_desk(self) -> Snapshot:
        return self._read(FOR_REVIEW)

    @cached_property
    def posts(self) -> Snapshot:
        if self.settings.desk:
            # An error in a column that only the desk reads fails the desk's step, but must not block scoring.
            with suppress(EanbsError):
                return self.posts_for_the_desk
        return self._read(FOR_SCORING)

    def require_scored_as_read(self) -> None:
        """Raise unless the day's files are unchanged, both since this run read them and since they were scored."""
        scored = receipt(self.workspace.scores, self.name)
        made_from = scored.read_text().partition(" ")[0] if scored.exists() else None
        if not made_from == self.arrival.fingerprint == Arrival.of(self.folder).fingerprint:
            raise EanbsError(f"The files of {self.name} are not those that were scored. Score the day again.")

    def _detector(self, release: Release) -> Detector:
        """Return a detector that also caches the image results (stills or OCR text) that later steps need."""
        detector = Detector.load(release.bundle, chosen_device(), fake_share=self.settings.fake_share, lazy=True)
        detector = detector.only_for(self.posts)
        if self.settings.desk and len(self.posts) <= addition.MAX_POSTS:
            return detector.sharing("stills")
        return detector.sharing("words" if self.settings.desk or self.settings.fact_checks else "nothing")

    def _read(self, roles: Roles) -> Snapshot:
        reader = Reader(self.settings.source(self.name), self.workspace.root, roles, self.settings.keep)
        return self.enter_context(take_snapshot(reader, forgotten=Forgotten(self.workspace.root)))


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
    with options_as_settings(NIGHTLY), atomic_path(day.scores, workspace.scores / f".{day.name}.parquet") as draft:
        try:
            posts = day.posts
        except EanbsError as error:
            raise BadInput(*error.args) from error
        posts.survey.warn(reads_images=manifest.reads_pictures)
        statuses = score_snapshot(posts, day.detector(release), draft)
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


def match_day(day: Day, release: Release) -> tuple[Path, int]:
    """Return the file of a day's matches, and the number of posts that seem to be about a checked claim."""
    day.require_scored_as_read()
    path = day.workspace.matches / f"{day.name}.parquet"
    flagged = match_snapshot(day.posts, day.workspace.index, path, detector=day.detector(release))
    # The desk's step does not wait for fact-checks, so it may already have added this day without matches.
    if day.settings.desk and (desk := Desk(day.workspace.root / day.settings.desk)).exists:
        with desk.lock("adding"), desk.opened(POSTS) as db, db:
            match_items(desk, db, Matcher(day.workspace.index))
    return path, flagged


def add_day_to_desk(day: Day, release: Release) -> int:
    """Add a day's posts to the desk with their existing scores, and return the number of new cards.

    For a very large day, only the top-scoring posts are added.
    """
    workspace, settings, posts = day.workspace, day.settings, day.posts_for_the_desk
    assert settings.desk
    day.require_scored_as_read()
    listed = pl.DataFrame(
        [(row.id, FLAG in row.cells) for row in posts], {"id": str, "is_forgotten": bool}, orient="row"
    )
    scores = _without_forgotten(read_parquet(day.scores, columns=["id", *SCORE_COLUMNS]), listed)
    if not scores["id"].equals(listed.filter(~pl.col("is_forgotten"))["id"]):
        raise EanbsError(f"The scores of {day.name} are not those of its posts. Score the day again.")
    is_added = scores["p_fake"].fill_null(0).rank("ordinal", descending=True) <= addition.MAX_POSTS
    if (detector := day.detector(release)).shares != "stills":
        day.detector.cache_clear()  # Free its memory, since the desk must load another.
        detector = detector.sharing("stills")
    tools = Tools.of(detector, None)
    if settings.fact_checks:
        with suppress(EanbsError):  # The index's own step reports this error.
            tools = Tools.of(detector, workspace.index)
    desk = Desk.make(workspace.root / settings.desk)
    rows = list(compress((row for row in posts if FLAG not in row.cells), is_added))
    with desk.lock("adding"):
        today = addition.Addition(tools, release.folder, day.name, settings.budget, settings.retention_days)
        return addition.add_rows(desk, rows, scores.filter(is_added).drop("id").to_dicts(), today)


def _without_forgotten(scores: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """Drop the blank rows of posts that were forgotten before the day was scored. `forget` deletes those of later ones.

    A row is blank if it is the nth of m with its id, and the nth of the m listed posts with that id is forgotten.
    """
    place = {"nth": pl.int_range(pl.len()).over("id"), "of": pl.len().over("id")}
    blanks = listed.with_columns(**place).filter("is_forgotten")
    return scores.with_columns(**place).join(blanks, ["id", *place], "anti", maintain_order="left").drop(*place)
