"""What follows the scoring of a day: its posts are matched with fact-checks, and added to the desk."""

from itertools import compress
from pathlib import Path

import polars as pl
from filelock import FileLock

from eanbs.config import Nightly, Params, Source
from eanbs.desk import adding
from eanbs.desk.items import SCORE_COLUMNS
from eanbs.desk.store import Desk
from eanbs.desk.tools import Tools
from eanbs.errors import EanbsError
from eanbs.fact_checks.job import match_file
from eanbs.operations.arrivals import Arrival, receipt
from eanbs.operations.releases import Release
from eanbs.scoring.chunks import Scorer
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs.sources.snapshot import take_snapshot
from eanbs.workspace import Workspace


def day_source(workspace: Workspace, settings: Nightly, day: str) -> Source:
    return Source(path=str(workspace.root / settings.inbox / day), columns=settings.columns, encoding=settings.encoding)


def match_day(workspace: Workspace, params: Params, day: str) -> tuple[Path, int]:
    """Return the file of a day's matches, and the number of posts that seem to make a checked claim."""
    path, source = workspace.matches / f"{day}.parquet", day_source(workspace, params.nightly, day)
    return path, match_file(source, workspace.index, str(path), reads_words=params.quality.read_words)


def add_day_to_desk(workspace: Workspace, settings: Nightly, day: str, release: Release) -> int:
    """Add a day's posts with the scores that they have, and return the number of new cards.

    Of a very large day, only the posts with the highest scores are added.
    """
    assert settings.desk
    scores = pl.read_parquet(workspace.scores / f"{day}.parquet", columns=list(SCORE_COLUMNS))
    is_added = scores["p_fake"].fill_null(0).rank("ordinal", descending=True) <= adding.MAX_POSTS
    source = day_source(workspace, settings, day)
    with take_snapshot(Reader(source, workspace.root, FOR_REVIEW)) as posts:
        if not receipt(workspace.scores, day).read_text().startswith(Arrival.of(Path(source.path)).fingerprint):
            raise EanbsError(f"The files of {day} have changed since they were scored. Score the day again.")
        rows = list(compress(posts, is_added))
        tools = Tools.of(Scorer.of(release.bundle), workspace.index if settings.fact_checks else None)
        desk = Desk.make(workspace.root / settings.desk)
        with FileLock(desk.folder / ".adding.lock"):
            addition = adding.Addition(tools, release.folder, day, settings.budget)
            return adding.add_rows(desk, rows, scores.filter(is_added).to_dicts(), addition)
