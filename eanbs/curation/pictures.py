"""Assign each post the id of its cluster of near-duplicate images."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import polars as pl

from eanbs.copies import labelled
from eanbs.copies.clustering import cluster_stills
from eanbs.copies.clusters import Clusters
from eanbs.copies.store import StillStore
from eanbs.curation.posts import copy_encoder_revision
from eanbs.media.stills import Still
from eanbs.workspace import Workspace


def write_index(folder: Path, posts: pl.DataFrame, workspace: Workspace) -> None:
    """Write the near-duplicate lookup index for these posts and their stills."""
    folder.mkdir(parents=True)
    labelled.write_posts(folder, posts.select(labelled.COLUMNS).to_arrow(), copy_encoder_revision(workspace))
    stills = StillStore.create(folder / labelled.STILLS)
    with closing(stills.db), stills.db:
        stills.add(_distinct_stills(posts, StillStore.read_only(workspace.stills)))


def find_pictures(posts: pl.DataFrame, store: StillStore, read_file: Callable[[str], bytes]) -> dict[str, str]:
    """Map each still's key to its cluster's id. A cluster joins near-duplicates, and the images of one post."""
    distinct = StillStore.create()
    distinct.add(_distinct_stills(posts, store))
    return join_pictures_of_a_post(cluster_stills(distinct, read_file), posts)


def _distinct_stills(posts: pl.DataFrame, store: StillStore) -> Iterator[Still]:
    """Yield each of the posts' stills once, in the order of their keys."""
    stills = posts.filter(pl.col("stills").list.len() > 0).select(pl.col("stills").explode()).unnest("stills")
    # A frame has OCR text only where it is a video's first, so take the non-empty value.
    for key, words in stills.group_by("key").agg(pl.max("words")).sort("key").iter_rows():
        yield replace(store.with_key(key), words=words)


def join_pictures_of_a_post(picture_of: Mapping[str, str], posts: pl.DataFrame) -> dict[str, str]:
    """Merge the image clusters that share a post, so that any of a post's images links it to near-duplicates."""
    keys = list(picture_of)
    rows, clusters = {key: row for row, key in enumerate(keys)}, Clusters(len(keys))
    for first, *others in posts.filter(pl.col("stills").list.len() > 1)["stills"].to_list():
        for still in others:
            clusters.join(rows[picture_of[first["key"]]], rows[picture_of[still["key"]]])
    merged = clusters.named_by_lowest(keys)
    return {key: merged[picture] for key, picture in picture_of.items()}


def with_picture(posts: pl.DataFrame, picture_of: Mapping[str, str]) -> pl.DataFrame:
    first = pl.col("stills").list.first().struct.field("key")
    return posts.with_columns(picture=first.replace_strict(picture_of, default=None, return_dtype=pl.String))
