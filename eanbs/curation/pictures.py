"""Cluster the copies of each picture."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tqdm import trange

from eanbs.copies import pictures
from eanbs.copies.texts import say_different_things
from eanbs.curation.clusters import Clusters
from eanbs.curation.confirmations import confirming_copies

_BLOCK = 16
"""This many pictures' proposals are confirmed at once. Small blocks let earlier joins spare later comparisons."""

Link = tuple[int, int]


def words_by_still(posts: pl.DataFrame) -> dict[str, str]:
    """Return the words of each of the posts' stills, in the order of their keys."""
    stills = posts.filter(pl.col("stills").list.len() > 0).select(pl.col("stills").explode()).unnest("stills")
    return dict(stills.unique().sort("key", "words").iter_rows())


def cluster_pictures(
    words: Mapping[str, str], embeddings: NDArray[np.floating], load: Callable[[str], bytes]
) -> dict[str, str]:
    """Map each still's key to the first key among its copies and the copies of those. `words` lists the stills."""
    keys = list(words)
    clusters = Clusters(len(keys))
    compared: set[Link] = set()

    def may_join(one: int, other: int) -> bool:
        return not clusters.are_joined(one, other) and not say_different_things(words[keys[one]], words[keys[other]])

    rows = np.arange(len(keys))
    # A viral picture's neighbours may all be one edit of it, so the search repeats with one image of each cluster.
    with confirming_copies(load) as confirm:
        while len(rows) > 1:
            for proposed in _proposed_copies(embeddings, rows):
                links = [link for link in proposed - compared if may_join(*link)]
                compared.update(links)
                for link in compress(links, confirm([(keys[one], keys[other]) for one, other in links])):
                    clusters.join(*link)
            remaining = np.unique(clusters.lowest_members())
            if len(remaining) == len(rows):
                break
            rows = remaining
    return _named_by_lowest(keys, clusters)


def join_pictures_of_a_post(picture_of: Mapping[str, str], posts: pl.DataFrame) -> dict[str, str]:
    """Merge the clusters that share a post, so that any of its pictures links it to the posts with a copy."""
    keys = list(picture_of)
    rows, clusters = {key: row for row, key in enumerate(keys)}, Clusters(len(keys))
    for first, *others in posts.filter(pl.col("stills").list.len() > 1)["stills"].to_list():
        for still in others:
            clusters.join(rows[picture_of[first["key"]]], rows[picture_of[still["key"]]])
    merged = _named_by_lowest(keys, clusters)
    return {key: merged[picture] for key, picture in picture_of.items()}


def with_picture(posts: pl.DataFrame, picture_of: Mapping[str, str]) -> pl.DataFrame:
    first = pl.col("stills").list.first().struct.field("key")
    return posts.with_columns(picture=first.replace_strict(picture_of, default=None, return_dtype=pl.String))


def _named_by_lowest(keys: Sequence[str], clusters: Clusters) -> dict[str, str]:
    return {key: keys[lowest] for key, lowest in zip(keys, clusters.lowest_members(), strict=True)}


def _proposed_copies(embeddings: NDArray[np.floating], rows: NDArray[np.int64]) -> Iterator[set[Link]]:
    """Yield, a block at a time, the pairs among `rows` whose embeddings are near. A pair has its lower row first."""
    nearest = pictures.Neighbours(embeddings[rows]).nearest(embeddings[rows], pictures.NEIGHBOURS + 1)
    for start in trange(0, len(rows), _BLOCK, desc="Confirming copies", mininterval=2):
        proposed = set()
        for row, found in zip(rows[start : start + _BLOCK].tolist(), nearest[start : start + _BLOCK], strict=True):
            proposed |= {(min(row, other), max(row, other)) for other in rows[found[found >= 0]].tolist()}
        yield proposed
