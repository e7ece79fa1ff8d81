"""Drop repeats, cap viral pictures, and group the posts that are copies of one another."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import chain, pairwise

import numpy as np
import polars as pl

from eanbs.cache import Features, cached_features, digest
from eanbs.config import Params
from eanbs.curation.ledger import KEPT, drop, tally
from eanbs.data import labelled
from eanbs.data.copies import pictures, texts
from eanbs.data.copies.clusters import Clusters
from eanbs.data.shards import Shards
from eanbs.errors import EanbsError
from eanbs.model.encoders import CopyEncoder, best_device
from eanbs.model.weights import find_weights
from eanbs.preprocessing import REVISION
from eanbs.workspace import Summary, Workspace


def run(workspace: Workspace, params: Params) -> Summary:
    rows = pl.read_parquet(workspace.screened)
    given = params.split.protocol == "given"
    if given:
        if rows["split"].is_null().all():
            raise EanbsError("split.protocol is `given`, but the data has no split. Add a column, or set split.file.")
        # A source that names no split at all, such as newly reviewed posts, adds to training.
        unplaced = pl.col("split").is_null().all().over("source")
        rows = rows.with_columns(split=pl.when(unplaced).then(pl.lit("train")).otherwise("split"))
        rows = drop(rows, pl.col("split").is_null(), "no_split")
    rows = drop_repeats(rows.with_columns(protected=(pl.col("split") == "test").fill_null(False) & given))
    images = rows.filter(KEPT)["image"].drop_nulls().unique().sort().to_list()
    picture_of = dict(zip(images, _index_pictures(rows.filter(KEPT), images, workspace, params), strict=True))
    rows = rows.with_columns(picture=pl.col("image").replace_strict(picture_of, default=None, return_dtype=pl.String))
    rows = cap_pictures(rows, params.dedupe.max_per_image)

    groups, skipped = group_posts(rows.filter(KEPT))
    rows = rows.drop("protected").join(groups, on="row", how="left").sort("row")
    rows.write_parquet(workspace.grouped)
    sizes = rows.filter(KEPT).group_by("group").agg(pl.len(), labels=pl.col("label").n_unique())
    return {
        **tally(rows),
        "groups": len(sizes),
        "largest_group": sizes["len"].max(),
        "groups_with_both_labels": int((sizes["labels"] > 1).sum()),
        "skipped_links": skipped,
    }


def drop_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `key`, made from a post's content. Which of several repeats stays never depends on the rows' order."""
    contents = (
        digest(f"{image or ''} {' '.join(unicodedata.normalize('NFC', text).split())}".encode())
        for text, image in rows.select("text", "image").iter_rows()
    )
    rows = rows.with_columns(key=pl.Series(contents, dtype=pl.String))
    # In sorted order, a repeat's best row is its first: one of the given test split, else the earliest.
    rows = rows.sort(~pl.col("protected"), "created_at", "event", "split", "label", "id", "text", nulls_last=True)
    live = rows.filter(KEPT).select("key", "source", "label")
    latest = live.filter(pl.col("source") == pl.col("source").max().over("key"))
    latest = latest.group_by("key").agg(last=pl.col("source").max(), low=pl.min("label"), high=pl.max("label"))
    rows = rows.join(latest, on="key", how="left", maintain_order="left")
    agreed = pl.col("low") == pl.col("high")
    rows = rows.with_columns(
        label=pl.when(KEPT & agreed & (pl.col("source") < pl.col("last"))).then("low").otherwise("label")
    )
    rows = drop(rows, ~agreed & ~pl.col("protected"), "conflicting_labels")
    rows = rows.with_columns(repeat=pl.int_range(pl.len()).over("key", KEPT))
    rows = drop(rows, (pl.col("repeat") > 0) & ~pl.col("protected"), "repeat")
    numbered = pl.when(KEPT & (pl.col("repeat") > 0)).then(pl.format("{}-{}", "key", "repeat")).otherwise("key")
    return rows.with_columns(key=numbered).drop("last", "low", "high", "repeat").sort("key", "row")


def cap_pictures(rows: pl.DataFrame, cap: int) -> pl.DataFrame:
    """Keys are hashes, so keeping the lowest is a fair sample that new rows change little."""
    capped = KEPT & pl.col("picture").is_not_null() & ~pl.col("protected")
    return drop(rows, capped & (pl.int_range(pl.len()).over("picture", capped) >= cap), "image_cap")


def _index_pictures(posts: pl.DataFrame, images: Sequence[str], workspace: Workspace, params: Params) -> list[str]:
    """Writes the index of labelled posts. Returns for each image the key that names it and all its copies."""
    shards = Shards(workspace.images)
    weights = find_weights(params.dedupe.encoder, workspace.root, "dedupe.encoder")
    encoder = cache(lambda: CopyEncoder(weights).to(best_device()))

    def encode(keys: Sequence[str]) -> Features:
        return encoder().encode({"pixel_values": np.stack([pictures.PIXELS.pixels(shards.image(key)) for key in keys])})

    identity = f"copies {weights.revision} {pictures.PIXELS} {REVISION}"
    embedded = cached_features(identity, images, encode, "Embedding pictures", batch_size=16)
    vectors = np.array([each["likeness"] for each in embedded])
    table = posts.select(labelled.COLUMNS).to_arrow()
    labelled.write_index(workspace.labelled, table, images, vectors, shards.image, weights.revision)
    return [images[row] for row in pictures.cluster_pictures(vectors, lambda row: shards.image(images[row]))]


def group_limit(posts: int) -> int:
    """The size past which a text link is skipped. Small sets get more room, because any group is large in them."""
    return max(posts // 25, min(50, posts * 3 // 20))


def group_posts(posts: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Each post's `wording` (its cluster of texts) and `group`, and the number of links that were skipped.

    A picture is never parted. Text links then join pictures, the surest first. `posts` is sorted by key.
    """
    posts = posts.select("row", "key", "picture", text=pl.Series(map(texts.wording, posts["text"]), dtype=pl.String))
    posts = posts.with_row_index("at")
    groups, wordings = Clusters([1] * len(posts)), Clusters([1] * len(posts))
    shared = posts.filter(pl.col("picture").is_not_null()).select("at", first=pl.col("at").min().over("picture"))
    for post, first in shared.iter_rows():
        groups.join(first, post)

    distinct = posts.filter(pl.col("text") != "").group_by("text", maintain_order=True).agg("at")
    links = [link for same in distinct["at"].filter(distinct["at"].list.len() > 1) for link in pairwise(same)]
    pairs, _ = texts.similar_pairs(texts.signatures(distinct["text"].to_list()))
    near = distinct["at"].list.first().to_numpy()[pairs]
    limit, skipped = group_limit(len(posts)), 0
    for one, other in chain(links, (pair.tolist() for pair in near)):
        wordings.join(one, other)
        skipped += not groups.join(one, other, limit)
    keys = posts["key"]
    return posts.select("row", wording=keys.gather(wordings.names()), group=keys.gather(groups.names())), skipped
