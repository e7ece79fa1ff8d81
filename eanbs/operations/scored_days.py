"""Find posts in the inbox's daily scores and matches, which name them only by id, and delete their rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa

from eanbs.config import Params, Source
from eanbs.curation.parquet import read_parquet
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.forgetting import find_posts
from eanbs.errors import EanbsError
from eanbs.jobs.output import remove_rows_at
from eanbs.operations.arrivals import days_in
from eanbs.sources.forgotten import ForgetRequest, Forgotten, FoundPost, file_keys
from eanbs.sources.reader import FOR_FEED, Reader
from eanbs.workspace import Workspace


@dataclass(frozen=True)
class RequestedRows:
    """The requested ids in one day's scores."""

    day: str
    posts: list[FoundPost]
    """The requested posts. An id has none if the day's posts are gone, so that they cannot be identified."""
    orders: dict[str, list[list[bool]]]
    """For each id, which of the day's posts with it are requested: with those forgotten earlier, and without."""

    @property
    def unidentified(self) -> set[str]:
        return self.orders.keys() - {post.id for post in self.posts}

    def remove(self, workspace: Workspace) -> int:
        """Delete the posts' rows from the day's matches and scores, and return their number."""
        matches, scores = (folder / f"{self.day}.parquet" for folder in (workspace.matches, workspace.scores))
        return self._remove_from(matches, pl.col("rank") == 1) + self._remove_from(scores, pl.col("id").is_not_null())

    def _remove_from(self, path: Path, starts_a_post: pl.Expr) -> int:
        """Spare the rows of other posts with these ids, where their order tells them apart."""
        if not path.is_file():
            return 0
        rows = read_parquet(path).select(
            "id", nth=starts_a_post.cum_sum().over("id"), of=starts_a_post.sum().over("id")
        )

        def is_requested(id: str, nth: int, count: int) -> bool:
            return id in self.orders and next((each[nth - 1] for each in self.orders[id] if len(each) == count), True)

        return remove_rows_at(path, pa.array([is_requested(*row) for row in rows.iter_rows()], pa.bool_()))


def find_scored(workspace: Workspace, request: ForgetRequest) -> Iterator[RequestedRows]:
    settings = Params.load(workspace.params).nightly
    forgotten = Forgotten(workspace.root)
    desk = Desk(workspace.root / settings.desk) if settings.desk else None
    on_the_desk = list(find_posts(desk, ForgetRequest(request.ids))) if desk and desk.exists else []
    for day in map(str, days_in(workspace.scores)):
        if not (ids := set(read_parquet(workspace.scores / f"{day}.parquet", ["id"])["id"]).intersection(request.ids)):
            continue
        in_order = _read(settings.source(day), workspace, ids)
        samples = (Source(path=str(each)) for each in workspace.recent_days.glob(f"{day}-*"))
        known = in_order + [post for sample in samples for post in _read(sample, workspace, ids)]
        known += [post for post, own_day in on_the_desk if own_day == day]
        posts, orders = [post for post in known if post.id in ids and request.has(post.id, post.text)], {}
        for id in {post.id for post in posts} if request.words else ids:
            own = [post for post in in_order if post.id == id]
            unforgotten = [post for post in own if not forgotten.has(*post)]
            orders[id] = [[request.has(id, post.text) for post in each] for each in (own, unforgotten)]
        yield RequestedRows(day, posts, orders)


def _read(source: Source, workspace: Workspace, ids: set[str]) -> list[FoundPost]:
    with suppress(EanbsError):  # The day may have left the inbox.
        rows = (row for row in Reader(source, workspace.root, FOR_FEED) if row.id in ids)
        return [FoundPost(row.id, row.text, frozenset(file_keys(row))) for row in rows]
    return []
