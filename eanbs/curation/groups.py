"""Cluster the copies of each picture and each text, and join the posts that share either into groups."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tqdm import trange

from eanbs.copies import pictures, texts
from eanbs.curation.clusters import Clusters
from eanbs.curation.confirmations import confirming_copies
from eanbs.preprocessing.text import clean

_BLOCK = 16
"""This many pictures' proposals are confirmed at once. Small blocks let earlier joins spare later comparisons."""

Link = tuple[int, int]


def cluster_pictures(keys: Sequence[str], embeddings: NDArray[np.floating], load: Callable[[str], bytes]) -> list[int]:
    """For each image, return the lowest row among its copies and the copies of those."""
    clusters = Clusters(len(embeddings))
    compared: set[Link] = set()
    rows = np.arange(len(embeddings))
    # A viral picture's neighbours may all be one edit of it, so the search repeats with one image of each cluster.
    with confirming_copies(load) as confirm:
        while len(rows) > 1:
            for proposed in _proposed_copies(embeddings, rows):
                links = [link for link in proposed - compared if not clusters.are_joined(*link)]
                compared.update(links)
                confirmed = confirm([(keys[one], keys[other]) for one, other in links])
                for link in compress(links, confirmed):
                    clusters.join(*link)
            remaining = np.unique(clusters.lowest_members())
            if len(remaining) == len(rows):
                break
            rows = remaining
    return clusters.lowest_members()


def _proposed_copies(embeddings: NDArray[np.floating], rows: NDArray[np.int64]) -> Iterator[set[Link]]:
    """Yield, a block at a time, the pairs among `rows` whose embeddings are near. A pair has its lower row first."""
    nearest = pictures.Neighbours(embeddings[rows]).nearest(embeddings[rows], pictures.NEIGHBOURS + 1)
    for start in trange(0, len(rows), _BLOCK, desc="Confirming copies", mininterval=2):
        proposed = set()
        for row, found in zip(rows[start : start + _BLOCK].tolist(), nearest[start : start + _BLOCK], strict=True):
            proposed |= {(min(row, other), max(row, other)) for other in rows[found[found >= 0]].tolist()}
        yield proposed


def group_limit(posts: int) -> int:
    """Return the size past which a text link is skipped. Small sets get more room, since any group is large in them."""
    return max(posts // 25, min(50, posts * 3 // 20))


def group_posts(posts: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Return each post's `wording` (its cluster of texts) and `group`, and the number of links that were skipped.

    A picture's posts are never parted, and neither are posts that are nothing but one short text. Text links then join
    these, the surest first. `posts` is sorted by key, and each cluster is named by its lowest key.
    """
    posts = posts.select("row", "key", "picture", "text").with_row_index("position")
    groups = Clusters(len(posts))
    first_with_picture = pl.col("position").min().over("picture")
    for post, first in posts.drop_nulls("picture").select("position", first=first_with_picture).iter_rows():
        groups.join(first, post)

    wordings = Clusters(len(posts))
    for one, other in _short_text_links(posts):
        wordings.join(one, other)
        groups.join(one, other)
    limit = group_limit(len(posts))
    skipped = 0
    for one, other in _text_links(posts):
        wordings.join(one, other)
        skipped += not groups.join(one, other, limit)
    keys = posts["key"]
    named = posts.select(
        "row", wording=keys.gather(wordings.lowest_members()), group=keys.gather(groups.lowest_members())
    )
    return named, skipped


def _short_text_links(posts: pl.DataFrame) -> Iterator[Link]:
    """Link the posts without a picture that have the same short text. It may be chance, but a model sees one input."""
    first_with: dict[str, int] = {}
    for position, text in posts.filter(pl.col("picture").is_null()).select("position", "text").iter_rows():
        words = texts.bare_words(text)
        if len(words.encode()) < texts.MIN_BYTES:
            yield first_with.setdefault(words or clean(text), position), position


def _text_links(posts: pl.DataFrame) -> Iterator[Link]:
    """Link the positions of posts with the same wording, and then of those with a similar one, the most alike first."""
    posts = posts.select("position", wording=pl.Series(map(texts.wording, posts["text"]), dtype=pl.String))
    distinct = posts.filter(pl.col("wording") != "").group_by("wording", maintain_order=True).agg("position")
    positions = distinct["position"]
    for same in positions.filter(positions.list.len() > 1):
        yield from pairwise(same)
    similar, _ = texts.similar_pairs(texts.signatures(distinct["wording"].to_list()))
    for one, other in positions.list.first().to_numpy()[similar]:
        yield int(one), int(other)
