"""Cluster the copies of each text, and join the posts that share a text or a picture into groups."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from eanbs.config import Rules
from eanbs.copies import texts
from eanbs.copies.clusters import Clusters
from eanbs.preprocessing.text.cleaning import Cleaning

Link = tuple[int, int]


def group_limit(posts: int) -> int:
    """Return the size past which a text link is skipped. Small sets get more room, since any group is large in them."""
    return max(posts // 25, min(50, posts * 3 // 20))


def group_posts(posts: pl.DataFrame, rules: Rules = 2) -> tuple[pl.DataFrame, int]:
    """Return each post's `wording` (its cluster of texts) and `group`, and the number of links that were skipped.

    A picture's posts are never parted, and neither are posts that are nothing but one short text. Text links then join
    these, the surest first. `posts` is sorted by key, and each cluster is named by its lowest key.
    """
    posts = posts.select("row", "key", "picture", "text", "words").with_row_index("position")
    groups = Clusters(len(posts))
    cleaning: Cleaning = "light-2" if rules == 1 else "light"
    first_with_picture = pl.col("position").min().over("picture")
    for post, first in posts.drop_nulls("picture").select("position", first=first_with_picture).iter_rows():
        groups.join(first, post)

    wordings = Clusters(len(posts))
    for one, other in _short_text_links(posts, cleaning):
        wordings.join(one, other)
        groups.join(one, other)
    limit = group_limit(len(posts))
    skipped = 0
    for one, other in _text_links(posts, cleaning):
        wordings.join(one, other)
        skipped += not groups.join(one, other, limit)
    keys = posts["key"]
    named = posts.select(
        "row", wording=keys.gather(wordings.lowest_members()), group=keys.gather(groups.lowest_members())
    )
    return named, skipped


def _short_text_links(posts: pl.DataFrame, cleaning: Cleaning) -> Iterator[Link]:
    """Link the posts without a picture that have the same short text. It may be chance, but a model sees one input."""
    first_with: dict[str, int] = {}
    for position, text in posts.filter(pl.col("picture").is_null()).select("position", "text").iter_rows():
        if (short := texts.short_text(text, cleaning)) is not None:
            yield first_with.setdefault(short, position), position


def _text_links(posts: pl.DataFrame, cleaning: Cleaning) -> Iterator[Link]:
    """Link the positions of posts with the same wording, and then of those with a similar one, the most alike first."""
    # The words in a post's picture count by themselves, since a repost changes the caption.
    said = [posts.select("position", "text"), posts.filter(pl.col("words") != "").select("position", text="words")]
    posts = pl.concat(said)
    wordings = pl.Series([texts.wording(text, cleaning) for text in posts["text"]], dtype=pl.String)
    posts = posts.select("position", wording=wordings)
    distinct = posts.filter(pl.col("wording") != "").group_by("wording", maintain_order=True).agg("position")
    positions = distinct["position"]
    for same in positions.filter(positions.list.len() > 1):
        yield from pairwise(same)
    similar, _ = texts.similar_pairs(texts.signatures(distinct["wording"].to_list()))
    for one, other in positions.list.first().to_numpy()[similar]:
        yield int(one), int(other)
