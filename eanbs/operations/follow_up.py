"""The steps after a day is scored: match its posts with fact-checks, and add them to the desk."""

from contextlib import suppress
from itertools import compress
from pathlib import Path

import polars as pl

from eanbs.curation.parquet import read_parquet
from eanbs.desk.adding import addition
from eanbs.desk.adding.fact_checks import match_items
from eanbs.desk.adding.items import SCORE_COLUMNS
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.schema import POSTS
from eanbs.errors import EanbsError
from eanbs.fact_checks.job import match_snapshot
from eanbs.fact_checks.matching import Matcher
from eanbs.operations.day import Day
from eanbs.operations.releases import Release
from eanbs.sources.forgotten import FLAG


def match_day(day: Day, release: Release) -> tuple[Path, int]:
    """Return the file of a day's matches, and the number of posts that seem to be about a checked claim."""
    day.require_scored_as_read()
    path = day.workspace.matches / f"{day.name}.parquet"
    flagged = match_snapshot(day.posts, day.workspace.index, path, scorer=day.scorer(release))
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
    scorer = day.scorer(release)
    tools = Tools.of(scorer, None)
    if settings.fact_checks:
        with suppress(EanbsError):  # The index's own step reports this error.
            tools = Tools.of(scorer, workspace.index)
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
