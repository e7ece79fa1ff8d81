"""Find posts in the inbox's daily scores and matches, which name them only by id, and delete their rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from eanbs.config import Params, Source
from eanbs.curation.parquet import read_parquet
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.forgetting import find_posts
from eanbs.errors import EanbsError
from eanbs.jobs.output import remove_rows_at
from eanbs.operations.arrivals import days_in
from eanbs.sources.forgotten import Forgotten, Found, Named, file_keys
from eanbs.sources.reader import FOR_FEED, Reader
from eanbs.workspace import Workspace


@dataclass(frozen=True)
class ScoredId:
    """A requested id in one day's scores."""

    id: str
    day: str
    posts: list[Found]
    """The requested posts with this id. It is empty if the day's posts are gone, so that they cannot be identified."""
    orders: Sequence[Sequence[bool]]
    """For each of the day's posts with this id, whether it is requested: with those forgotten earlier, and without."""

    def remove(self, workspace: Workspace) -> int:
        """Delete the posts' rows from the day's matches and scores, and return their number."""
        matches, scores = (folder / f"{self.day}.parquet" for folder in (workspace.matches, workspace.scores))
        return self._remove_from(matches, pl.col("rank") == 1) + self._remove_from(scores, pl.col("id").is_not_null())

    def _remove_from(self, path: Path, starts_a_post: pl.Expr) -> int:
        """Spare the rows of other posts with this id, where their order tells them apart."""
        if not path.is_file():
            return 0
        rows = read_parquet(path).select(
            has_id=(has_id := pl.col("id") == self.id), post=(has_id & starts_a_post).cum_sum()
        )
        order = next((each for each in self.orders if len(each) == rows["post"].max()), ())
        spared = [number for number, is_requested in enumerate(order, 1) if not is_requested]
        return remove_rows_at(path, (rows["has_id"] & ~rows["post"].is_in(spared)).to_arrow())


def find_scored(workspace: Workspace, named: Named) -> Iterator[ScoredId]:
    settings, forgotten = Params.load(workspace.params).nightly, Forgotten(workspace.root)
    desk = Desk(workspace.root / settings.desk) if settings.desk else None
    on_the_desk = list(find_posts(desk, Named(named.ids))) if desk and desk.exists else []
    for day in map(str, days_in(workspace.scores)):
        if not (ids := set(read_parquet(workspace.scores / f"{day}.parquet", ["id"])["id"]).intersection(named.ids)):
            continue
        inbox = Source(path=f"{settings.inbox}/{day}", columns=settings.columns, encoding=settings.encoding)
        in_order = _read(inbox, workspace, ids)
        samples = (Source(path=str(each)) for each in workspace.recent_days.glob(f"{day}-*"))
        known = in_order + [post for sample in samples for post in _read(sample, workspace, ids)]
        known += [post for post, own_day in on_the_desk if own_day == day]
        for id in ids:
            own = [post for post in in_order if post.id == id]
            unforgotten = [post for post in own if not forgotten.has(*post)]
            orders = [[named.has(id, post.text) for post in each] for each in (own, unforgotten)]
            posts = [post for post in known if post.id == id and named.has(id, post.text)]
            if posts or not named.words:
                yield ScoredId(id, day, posts, orders)


def _read(source: Source, workspace: Workspace, ids: set[str]) -> list[Found]:
    with suppress(EanbsError):  # The day may have left the inbox.
        rows = (row for row in Reader(source, workspace.root, FOR_FEED) if row.id in ids)
        return [Found(row.id, row.text, frozenset(file_keys(row))) for row in rows]
    return []
