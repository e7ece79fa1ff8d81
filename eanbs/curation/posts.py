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
    """Join the split's posts with their content, sorted by key so that the order of the sources has no effect."""
    content = scan_parquet(workspace.grouped).filter(KEPT)
    content = content.select("key", *_CONTENT)
    return scan_parquet(workspace.splits).join(content, on="key").sort("key").collect()


def load_posts_and_feed(workspace: Workspace) -> pl.DataFrame:
    """Return the labelled posts and the feed sample, whose posts have label 0 and `is_feed` set."""
    labelled = load_posts(workspace).select(COLUMNS)
    feed = read_parquet(workspace.feed)
    return pl.concat([labelled.with_columns(is_feed=False), feed.with_columns(is_feed=True)]).sort("key")


def copy_encoder_revision(workspace: Workspace) -> str:
    """Return the revision of the encoder weights that embedded the workspace's stills."""
    return json.loads(workspace.summary("quality").read_bytes())["copy_encoder"]


def texts_with_words(posts: pl.DataFrame) -> list[str]:
    return [with_words(text, words) for text, words in posts.select("text", "words").iter_rows()]


def raw_post(text: str, image_key: str | None, shards: Shards) -> Post:
    """Convert a curated post to the raw `Post` that a detector takes."""
    return Post(text, (shards.content(image_key),) if image_key else ())
