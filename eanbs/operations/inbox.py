"""Score one day's folder of the inbox."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eanbs.bundle import Manifest
from eanbs.config import Nightly
from eanbs.errors import NIGHTLY, EanbsError, options_as_settings
from eanbs.files import replacing, write_text
from eanbs.operations import checks
from eanbs.operations.arrivals import Arrival, reading_settings, receipt
from eanbs.operations.follow_up import day_source
from eanbs.operations.releases import Release
from eanbs.scoring.batch import score_snapshot
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.outputs import require_replaceable
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import take_snapshot
from eanbs.workspace import Workspace


class BadInput(EanbsError):
    """A day has no posts that can be read, or is not whole."""


@dataclass(frozen=True)
class ScoredDay:
    path: Path
    statuses: dict[str, int]
    unfamiliar_share: float | None
    checks: dict[str, checks.Result]


def score_day(workspace: Workspace, settings: Nightly, day: str, release: Release) -> ScoredDay:
    """Score and check a day. One that cannot be scored keeps its earlier scores."""
    folder = workspace.root / settings.inbox / day
    arrival = Arrival.of(folder)
    if obstacle := arrival.obstacle(settings.settle_seconds):
        raise BadInput(f"{day} may be half written: {obstacle}.")
    source = day_source(workspace, settings, day)
    path = workspace.scores / f"{day}.parquet"
    require_replaceable(path, carried=None)
    manifest = Manifest.load(release.bundle)
    with options_as_settings(NIGHTLY), ExitStack() as stack:
        try:
            posts = stack.enter_context(take_snapshot(Reader(source, workspace.root, FOR_SCORING, settings.keep)))
        except EanbsError as error:
            raise BadInput(str(error)) from error
        # The draft's name is the same each time, so that a second try finds the finished chunks beside it.
        draft = stack.enter_context(replacing(path, workspace.scores / f".{day}.parquet"))
        statuses = score_snapshot(posts, Scorer.of(release.bundle, fake_share=settings.fake_share), draft)
        scores = pl.read_parquet(draft)
        results = {
            "input": checks.check_input(scores, posts.survey),
            "images": checks.check_images(scores, posts.survey, manifest, settings.max_bad_images),
            "drift": checks.check_drift(scores, posts, manifest, settings),
        }
        if Arrival.of(folder).fingerprint != arrival.fingerprint:
            raise EanbsError(f"The files of {day} changed while they were scored, so those scores were discarded.")
    misread = results["input"].problems or results["images"].problems
    made_from = f"{arrival.fingerprint} {reading_settings(settings)}" if misread else arrival.fingerprint
    write_text(receipt(workspace.scores, day), made_from)
    return ScoredDay(path, dict(statuses), scores.select((~pl.col("familiar")).mean()).item(), results)
