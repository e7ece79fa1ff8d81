"""What follows the scoring of a day: its posts are matched with fact-checks, and added to the desk."""

from itertools import compress
from pathlib import Path

import polars as pl

from eanbs.desk.adding import addition
from eanbs.desk.adding.items import SCORE_COLUMNS
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.fact_checks.job import match_snapshot
from eanbs.operations.day import Day
from eanbs.operations.releases import Release


def match_day(day: Day, release: Release) -> tuple[Path, int]:
    """Return the file of a day's matches, and the number of posts that seem to be about a checked claim."""
    day.require_scored_as_read()
    path = day.workspace.matches / f"{day.name}.parquet"
    return path, match_snapshot(day.posts, day.workspace.index, path, scorer=day.scorer(release))


def add_day_to_desk(day: Day, release: Release) -> int:
    """Add a day's posts with the scores that they have, and return the number of new cards.

    Of a very large day, only the posts with the highest scores are added.
    """
    workspace, settings, posts = day.workspace, day.settings, day.posts_for_the_desk
    assert settings.desk
    day.require_scored_as_read()
    scores = pl.read_parquet(day.scores, columns=list(SCORE_COLUMNS))
    is_added = scores["p_fake"].fill_null(0).rank("ordinal", descending=True) <= addition.MAX_POSTS
    tools = Tools.of(day.scorer(release), workspace.index if settings.fact_checks else None)
    desk = Desk.make(workspace.root / settings.desk)
    with desk.lock("adding"):
        today = addition.Addition(tools, release.folder, day.name, settings.budget)
        return addition.add_rows(desk, list(compress(posts, is_added)), scores.filter(is_added).to_dicts(), today)
