"""Prepare the unlabelled sample of the feed, from which a model learns what ordinary posts look like."""

import logging
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from eanbs.copies.labelled import FEED, LabelledIndex
from eanbs.copies.store import StillStore
from eanbs.cores import CORES
from eanbs.curation.groups import find_pictures, group_posts, with_picture, write_index
from eanbs.curation.posts import COLUMNS
from eanbs.curation.shards import Shards
from eanbs.preprocessing.text.cleaning import clean
from eanbs.storage.hashing import post_key
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

_FEW = 200


def prepare_feed(sampled: pl.DataFrame, labelled_keys: pl.Series, workspace: Workspace, require_image: bool) -> Summary:
    """Write one feed post per group, labelled real, skipping groups with a near-duplicate of a labelled post."""
    has_text = pl.Series([bool(clean(text)) for text in sampled["text"]], dtype=pl.Boolean)
    posts = sampled.filter(pl.col("image").is_not_null() | pl.lit(has_text) & (not require_image))
    keys = pl.Series([post_key(text, image) for text, image in posts.select("text", "image").rows()], dtype=pl.String)
    posts = (
        posts.with_columns(key=keys, label=pl.lit(0, pl.Int8))
        .sort("key", "id")
        .unique("key", keep="first", maintain_order=True)
    )

    stills = StillStore.read_only(workspace.stills)
    posts = with_picture(posts, find_pictures(posts, stills, Shards(workspace.images).content))
    posts = posts.join(group_posts(posts)[0], on="row", maintain_order="left")
    is_copy = _copies_a_labelled_post(posts, stills, workspace) | posts["key"].is_in(labelled_keys.implode())
    # Group size is capped, so a viral text spans several groups: filter by text cluster too.
    new = posts.filter(~pl.col(name).is_in(posts[name].filter(is_copy).implode()) for name in ("group", "wording"))
    # A fake that goes viral in the feed must not become a thousand training examples labelled real.
    kept = new.filter(pl.col("group").is_first_distinct(), pl.col("wording").is_first_distinct())
    kept = kept.with_columns(split=_split_by_key(), seen=False)

    kept.select(COLUMNS).write_parquet(workspace.feed)
    write_index(workspace.labelled / FEED, kept.filter(pl.col("split") != "test"), workspace)
    if len(sampled) and len(kept) < _FEW:
        log.warning("Only %d of the feed's %d posts are usable, distinct and unlabelled.", len(kept), len(sampled))
    return {"sampled": len(sampled), "copies_of_labelled": len(posts) - len(new), "kept": len(kept)}


def _copies_a_labelled_post(posts: pl.DataFrame, stills: StillStore, workspace: Workspace) -> pl.Series:
    if posts.is_empty():
        return pl.Series(dtype=pl.Boolean)
    index = LabelledIndex(workspace.labelled)
    with ThreadPoolExecutor(CORES) as pool:
        return pl.Series(pool.map(lambda post: index.has_copy(post, stills.with_key), posts.iter_rows(named=True)))


def _split_by_key() -> pl.Expr:
    """Split by key, so assignments are stable across samples. Test posts serve the report and the release gate."""
    tenth = pl.col("key").str.slice(8, 8).str.to_integer(base=16) % 10
    return tenth.replace_strict({0: "test", 1: "test", 2: "val"}, default="train")
