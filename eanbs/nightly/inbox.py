"""Score one day's folder of the inbox."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eanbs.bundle import Manifest
from eanbs.config import Nightly, Source
from eanbs.data.sources import Reader
from eanbs.errors import EanbsError
from eanbs.nightly import checks
from eanbs.nightly.arrivals import Arrival, receipt
from eanbs.nightly.releases import Release
from eanbs.scoring.batch import score_file
from eanbs.scoring.chunks import Scorer
from eanbs.workspace import Workspace


class BadInput(EanbsError):
    """A day has no posts that can be read, or is not whole."""


@dataclass(frozen=True)
class ScoredDay:
    path: Path
    statuses: dict[str, int]
    checks: dict[str, checks.Result]


def score_day(workspace: Workspace, settings: Nightly, day: str, release: Release) -> ScoredDay:
    """A day that cannot be scored keeps its earlier scores."""
    folder = workspace.root / settings.inbox / day
    arrival = Arrival.of(folder)
    if obstacle := arrival.obstacle(settings.settle_seconds):
        raise BadInput(f"{day} may be half written: {obstacle}.")
    source = Source(path=str(folder), columns=settings.columns, encoding=settings.encoding)
    try:
        reader = Reader(source, workspace.root, labelled=False)
        reader.survey(tolerant=True)
    except EanbsError as error:
        raise BadInput(str(error)) from error

    workspace.scores.mkdir(exist_ok=True)
    draft, path = workspace.scores / f".{day}.parquet", workspace.scores / f"{day}.parquet"
    statuses = score_file(source, Scorer.of(release.bundle, fake_share=settings.fake_share), str(draft), tolerant=True)
    scores = pl.read_parquet(draft)
    results = {
        "input": checks.check_input(scores, folder),
        "images": checks.check_images(scores, settings.max_bad_images),
        "drift": checks.check_drift(scores, reader, Manifest.load(release.bundle), settings),
    }
    if Arrival.of(folder).fingerprint != arrival.fingerprint:
        draft.unlink()
        raise EanbsError(f"The files of {day} changed while they were scored, so those scores were discarded.")
    draft.replace(path)
    receipt(workspace.scores, day).write_text(arrival.fingerprint)
    return ScoredDay(path, dict(statuses), results)
