"""The stage `dedupe`: drop exact duplicates, cap the posts per image, and group near-duplicate posts."""

import polars as pl

from eanbs.config import Params
from eanbs.copies import labelled
from eanbs.copies.clustering import cluster_stills
from eanbs.copies.store import StillStore
from eanbs.curation.feed import prepare_feed
from eanbs.curation.groups import group_posts, join_pictures_of_a_post, with_picture, write_index
from eanbs.curation.ledger import IS_FEED, KEPT, drop, tally
from eanbs.curation.parquet import read_parquet
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError
from eanbs.storage.hashing import post_key
from eanbs.workspace import Summary, Workspace

PROTECTED = pl.col("protected")
"""Marks the rows of a predefined test split. They are never dropped, so that published figures stay comparable."""


def run(workspace: Workspace, params: Params) -> Summary:
    screened = read_parquet(workspace.screened)
    rows = screened.filter(~IS_FEED)
    rows = _follow_given_split(rows) if params.split.protocol == "given" else rows.with_columns(protected=False)
    rows = drop_repeats(rows)
    write_index(workspace.labelled, rows.filter(KEPT), workspace)
    picture_of = cluster_stills(
        StillStore.read_only(workspace.labelled / labelled.STILLS), Shards(workspace.images).content
    )
    rows = _cap_pictures(with_picture(rows, picture_of), params.dedupe.max_per_image)
    rows = with_picture(rows, join_pictures_of_a_post(picture_of, rows.filter(KEPT)))

    groups, skipped_links = group_posts(rows.filter(KEPT), params.quality.rules)
    rows = rows.drop("protected").join(groups, on="row", how="left").sort("row")
    rows.write_parquet(workspace.grouped)
    labelled_keys = rows.filter(pl.col("label").is_not_null())["key"]
    feed = prepare_feed(screened.filter(IS_FEED), labelled_keys, workspace, params.quality.require_image)
    sizes = rows.filter(KEPT).group_by("group").agg(pl.len(), labels=pl.col("label").n_unique())
    return {
        **tally(rows),
        "groups": len(sizes),
        "largest_group": sizes["len"].max(),
        "groups_with_both_labels": int((sizes["labels"] > 1).sum()),
        "skipped_links": skipped_links,
        **({"feed": feed} if feed["sampled"] else {}),
    }


def _follow_given_split(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows without a split, and protect the test rows from every later drop."""
    if rows["split"].is_null().all():
        raise EanbsError("split.protocol is `given`, but the data has no split. Add a column, or set split.file.")
    # A source with no split at all, such as newly reviewed posts, goes to training.
    source_has_no_splits = pl.col("split").is_null().all().over("source")
    rows = rows.with_columns(split=pl.when(source_has_no_splits).then(pl.lit("train")).otherwise("split"))
    rows = drop(rows, pl.col("split").is_null(), "no_split")
    return rows.with_columns(protected=pl.col("split").eq_missing("test"))


def _cap_pictures(rows: pl.DataFrame, cap: int) -> pl.DataFrame:
    """Keep each image's `cap` posts with the lowest keys. Keys are hashes, so the sample is uniform and stable."""
    may_go = KEPT & pl.col("picture").is_not_null() & ~PROTECTED
    earlier_posts = pl.int_range(pl.len()).over("picture", may_go)
    return drop(rows, may_go & (earlier_posts >= cap), "image_cap")


def drop_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the column `key`, and keep one row of each key. Which row stays never depends on the rows' order."""
    keys = (post_key(text, image) for text, image in rows.select("text", "image").iter_rows())
    rows = rows.with_columns(key=pl.Series(keys, dtype=pl.String))
    rows = _share_details(_resolve_labels(_best_row_first(rows)))
    earlier_rows = pl.int_range(pl.len()).over("key", KEPT)
    rows = drop(rows, (earlier_rows > 0) & ~PROTECTED, "repeat")
    # Protected rows may still share a key, so those after the first get a number.
    numbered_key = pl.when(KEPT & (earlier_rows > 0)).then(pl.format("{}-{}", "key", earlier_rows)).otherwise("key")
    return rows.with_columns(key=numbered_key).sort("key", "row")


def _best_row_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Put a protected row first, and otherwise the earliest. The other columns only break ties."""
    return rows.sort(~PROTECTED, "created_at", "event", "split", "label", "id", "text", nulls_last=True)


def _resolve_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each key the label of the last source that has it. If that source gives it both labels, drop its rows."""
    kept = rows.filter(KEPT).select("key", "source", "label")
    in_last_source = kept.filter(pl.col("source") == pl.col("source").max().over("key"))
    last_labels = in_last_source.group_by("key").agg(last_label=pl.min("label"), disputed=pl.n_unique("label") > 1)
    rows = rows.join(last_labels, on="key", how="left", maintain_order="left")
    rows = rows.with_columns(label=pl.when(KEPT & ~pl.col("disputed")).then("last_label").otherwise("label"))
    return drop(rows, pl.col("disputed") & ~PROTECTED, "conflicting_labels").drop("last_label", "disputed")


def _share_details(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill a missing event or date from the first duplicate that has one."""
    details = pl.col("event", "created_at")
    return rows.with_columns(details.fill_null(details.drop_nulls().first().over("key")))
