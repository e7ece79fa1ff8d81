"""Cluster near-duplicate texts, and group the posts that share a text cluster or an image cluster."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from eanbs.config import Rules
from eanbs.copies import texts
from eanbs.copies.clusters import Clusters
from eanbs.preprocessing.text.cleaning import Cleaning

Link = tuple[int, int]


def group_limit(posts: int) -> int:
    """Return the group size above which a text link is skipped. It is relatively larger for small datasets."""
    return max(posts // 25, min(50, posts * 3 // 20))


def group_posts(posts: pl.DataFrame, rules: Rules = 2) -> tuple[pl.DataFrame, int]:
    """Return each post's `wording` (its cluster of texts) and `group`, and the number of links that were skipped.

    Posts that share an image always share a group, as do imageless posts with the same short text. Text links then
    merge groups, the most similar first. `posts` is sorted by key, and each cluster's id is its lowest key.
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
    """Link imageless posts with the same short text. Even if that is coincidence, the model's input is the same."""
    first_with: dict[str, int] = {}
    for position, text in posts.filter(pl.col("picture").is_null()).select("position", "text").iter_rows():
        if (short := texts.short_text(text, cleaning)) is not None:
            yield first_with.setdefault(short, position), position


def _text_links(posts: pl.DataFrame, cleaning: Cleaning) -> Iterator[Link]:
    """Yield pairs of positions: identical normalised texts first, then near-duplicates by descending similarity."""
    # OCR text is matched separately from the caption, since a repost changes the caption.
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
