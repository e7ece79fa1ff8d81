"""The stage `dedupe`: drop repeats, cap viral pictures, and group the posts that are copies of one another."""

import polars as pl

from eanbs.config import Params
from eanbs.copies import labelled
from eanbs.curation.embeddings import embed_pictures
from eanbs.curation.groups import cluster_pictures, group_posts
from eanbs.curation.ledger import KEPT, drop, tally
from eanbs.curation.repeats import PROTECTED, drop_repeats
from eanbs.curation.shards import Shards
from eanbs.encoders.encoder import Encoder, find_copy_encoder
from eanbs.errors import EanbsError
from eanbs.workspace import Summary, Workspace


def run(workspace: Workspace, params: Params) -> Summary:
    rows = pl.read_parquet(workspace.screened)
    rows = _follow_given_split(rows) if params.split.protocol == "given" else rows.with_columns(protected=False)
    rows = drop_repeats(rows)
    encoder = find_copy_encoder(params, workspace.root)
    picture_of = _index_pictures(rows.filter(KEPT), workspace, encoder)
    rows = rows.with_columns(picture=pl.col("image").replace_strict(picture_of, default=None, return_dtype=pl.String))
    rows = _cap_pictures(rows, params.dedupe.max_per_image)

    groups, skipped_links = group_posts(rows.filter(KEPT))
    rows = rows.drop("protected").join(groups, on="row", how="left").sort("row")
    rows.write_parquet(workspace.grouped)
    sizes = rows.filter(KEPT).group_by("group").agg(pl.len(), labels=pl.col("label").n_unique())
    return {
        **tally(rows),
        "groups": len(sizes),
        "largest_group": sizes["len"].max(),
        "groups_with_both_labels": int((sizes["labels"] > 1).sum()),
        "skipped_links": skipped_links,
        "encoder_revision": encoder.weights.revision,
    }


def _follow_given_split(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows that name no split, and protect those of the test split from every later drop."""
    if rows["split"].is_null().all():
        raise EanbsError("split.protocol is `given`, but the data has no split. Add a column, or set split.file.")
    # A source that names no split at all, such as newly reviewed posts, adds to training.
    source_has_no_splits = pl.col("split").is_null().all().over("source")
    rows = rows.with_columns(split=pl.when(source_has_no_splits).then(pl.lit("train")).otherwise("split"))
    rows = drop(rows, pl.col("split").is_null(), "no_split")
    return rows.with_columns(protected=pl.col("split").eq_missing("test"))


def _index_pictures(posts: pl.DataFrame, workspace: Workspace, encoder: Encoder) -> dict[str, str]:
    """Write the index of labelled posts, and map each image's key to the key that names it and all its copies."""
    shards = Shards(workspace.images)
    images = posts["image"].drop_nulls().unique().sort().to_list()
    embeddings = embed_pictures(encoder, images, workspace.images)
    table = posts.select(labelled.COLUMNS).to_arrow()
    labelled.write_index(workspace.labelled, table, images, embeddings, shards.content, encoder.weights.revision)
    clusters = cluster_pictures(images, embeddings, shards.content)
    return {image: images[lowest] for image, lowest in zip(images, clusters, strict=True)}


def _cap_pictures(rows: pl.DataFrame, cap: int) -> pl.DataFrame:
    """Keep each picture's posts with the lowest keys. Keys are hashes, so that is a fair and stable sample."""
    may_go = KEPT & pl.col("picture").is_not_null() & ~PROTECTED
    earlier_posts = pl.int_range(pl.len()).over("picture", may_go)
    return drop(rows, may_go & (earlier_posts >= cap), "image_cap")
