"""Cluster near-duplicate images and texts, and group the posts that share a cluster."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import polars as pl

from eanbs.config import RulesVersion
from eanbs.copies import labelled, texts
from eanbs.copies.clustering import cluster_stills
from eanbs.copies.minhash import signatures, similar_pairs
from eanbs.copies.store import StillStore
from eanbs.copies.union_find import UnionFind
from eanbs.curation.posts import copy_encoder_revision
from eanbs.media.stills import Still
from eanbs.preprocessing.text.cleaning import Cleaning
from eanbs.workspace import Workspace

Link = tuple[int, int]


def group_limit(posts: int) -> int:
    """Return the group size above which a text link is skipped. It is relatively larger for small datasets."""
    return max(posts // 25, min(50, posts * 3 // 20))


def group_posts(posts: pl.DataFrame, rules: RulesVersion = 2) -> tuple[pl.DataFrame, int]:
    """Return each post's `wording` (its cluster of texts) and `group`, and the number of links that were skipped.

    Posts that share an image always share a group, as do imageless posts with the same short text. Text links then
    merge groups, the most similar first. `posts` is sorted by key, and each cluster's id is its lowest key.
    """
    posts = posts.select("row", "key", "picture", "text", "words").with_row_index("position")
    groups = UnionFind(len(posts))
    cleaning: Cleaning = "light-2" if rules == 1 else "light"
    first_with_picture = pl.col("position").min().over("picture")
    for post, first in posts.drop_nulls("picture").select("position", first=first_with_picture).iter_rows():
        groups.join(first, post)

    wordings = UnionFind(len(posts))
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
    similar, _ = similar_pairs(signatures(distinct["wording"].to_list()))
    for one, other in positions.list.first().to_numpy()[similar]:
        yield int(one), int(other)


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
    rows = {key: row for row, key in enumerate(keys)}
    clusters = UnionFind(len(keys))
    for first, *others in posts.filter(pl.col("stills").list.len() > 1)["stills"].to_list():
        for still in others:
            clusters.join(rows[picture_of[first["key"]]], rows[picture_of[still["key"]]])
    merged = clusters.named_by_lowest(keys)
    return {key: merged[picture] for key, picture in picture_of.items()}


def with_picture(posts: pl.DataFrame, picture_of: Mapping[str, str]) -> pl.DataFrame:
    first = pl.col("stills").list.first().struct.field("key")
    return posts.with_columns(picture=first.replace_strict(picture_of, default=None, return_dtype=pl.String))
