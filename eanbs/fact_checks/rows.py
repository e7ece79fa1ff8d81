"""Matches as the rows of a table: up to five for each post."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from eanbs.fact_checks.matching import Match
from eanbs.post import Post
from eanbs.scoring.columns import Carried
from eanbs.scoring.frames import Frame

SCHEMA = pa.schema(
    {"id": pa.string(), "rank": pa.int64(), "fact_check": pa.string(), "similarity": pa.float64()}
    | {"same_claim": pa.bool_()}
    | dict.fromkeys(("rating", "url", "claim", "publisher", "date", "differs"), pa.string())
)


def as_rows(ids: Iterable[str], matches: Iterable[Sequence[Match]]) -> pa.Table:
    """Beside the usual columns, `post` has the position of each row's post."""
    rows = [
        {"id": id, "rank": rank, "post": post, **{name: getattr(match, name) for name in SCHEMA.names[2:]}}
        for post, (id, own) in enumerate(zip(ids, matches, strict=True))
        for rank, match in enumerate(own, 1)
    ]
    return pa.Table.from_pylist(rows, SCHEMA.append(pa.field("post", pa.int64())))


def match_frame(match: Callable[[Iterable[Post]], Iterator[list[Match]]], frame: Frame) -> Any:
    matches = list(match(frame.posts()))
    rows = as_rows(frame.ids, matches)
    carried = Carried.of((), frame.keep, own=SCHEMA.names)
    return frame.result(rows.drop_columns("post"), carried, rows["post"].to_pylist())
