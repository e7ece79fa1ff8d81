"""The curated posts, as the later stages read them."""

import json

import polars as pl

from eanbs.curation.ledger import KEPT
from eanbs.curation.parquet import read_parquet, scan_parquet
from eanbs.curation.shards import Shards
from eanbs.post import Post
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.workspace import Workspace

STILLS = pl.List(pl.Struct({"key": pl.String, "words": pl.String}))
"""The type of the column `stills`, which lists all of a post's pictures. The first is the one that a model sees."""
_CONTENT = ("text", "words", "image", "stills", "picture", "wording", "created_at")
COLUMNS = ("id", "label", "group", "event", "split", "key", "seen", *_CONTENT)


def load_posts(workspace: Workspace) -> pl.DataFrame:
    """Join the split's posts with their content. They are sorted by key, so that the sources' order changes nothing."""
    content = scan_parquet(workspace.grouped).filter(KEPT)
    content = content.select("key", *_CONTENT)
    return scan_parquet(workspace.splits).join(content, on="key").sort("key").collect()


def load_posts_and_feed(workspace: Workspace) -> pl.DataFrame:
    """Add the sample of the feed, whose posts have the label 0 and are marked in the column `is_feed`."""
    labelled, feed = load_posts(workspace).select(COLUMNS), read_parquet(workspace.feed)
    return pl.concat([labelled.with_columns(is_feed=False), feed.with_columns(is_feed=True)]).sort("key")


def copy_encoder_revision(workspace: Workspace) -> str:
    """Name the weights that embedded the workspace's stills."""
    return json.loads(workspace.summary("quality").read_bytes())["copy_encoder"]


def texts_with_words(posts: pl.DataFrame) -> list[str]:
    return [with_words(text, words) for text, words in posts.select("text", "words").iter_rows()]


def raw_post(text: str, image_key: str | None, shards: Shards) -> Post:
    """Give a curated post the form in which a scorer would get it."""
    return Post(text, (shards.content(image_key),) if image_key else ())
