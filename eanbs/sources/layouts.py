"""The layouts of platforms' exports. Each is a row of JMESPath paths, and no reader of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Layout:
    name: str
    signs: tuple[str, ...]
    """A row can have this layout only if it has one of these keys."""
    test: str
    paths: dict[str, str]


def _link(start: str, id: str) -> str:
    return f"{id} && join('', ['{start}', to_string({id})])"


_X = "https://x.com/i/status/"
_X1_POST = "(retweeted_status || @)"
_X2_POST = "((referenced_tweets[?type == 'retweeted' && text] | [0]) || @)"
_WEB_POST = "(data.legacy.retweeted_status_result.result || data.tweet || data | tweet || @)"
_BLUESKY = "(post || @)"

LAYOUTS = (
    Layout(
        "X's API v1.1",
        ("id_str",),
        "(full_text || text) && (user || entities || extended_entities || extended_tweet || retweeted_status)",
        {
            "text": f"{_X1_POST} | extended_tweet.full_text || full_text || text",
            "url": _link(_X, "id_str"),
            "image": f"{_X1_POST} | extended_tweet || @ | (extended_entities || entities).media[].media_url_https",
        },
    ),
    Layout(
        "X's API v2",
        (
            "edit_history_tweet_ids",
            "public_metrics",
            "referenced_tweets",
            "note_tweet",
            "attachments",
            "conversation_id",
        ),
        "edit_history_tweet_ids || public_metrics || referenced_tweets || note_tweet || attachments.media_keys"
        " || attachments.media || (conversation_id && author_id)",
        {
            "text": f"{_X2_POST} | note_tweet.text || text",
            "url": _link(_X, "id"),
            "image": f"(attachments.media || {_X2_POST}.attachments.media)[].not_null(url, preview_image_url)",
            "reach": "public_metrics.retweet_count",
        },
    ),
    Layout(
        "Bluesky, as posts or as items of a feed",
        ("record", "post"),
        f"{_BLUESKY} | uri && record",
        {
            "id": f"{_BLUESKY}.uri",
            "text": f"{_BLUESKY}.record.text",
            "created_at": f"{_BLUESKY}.record.createdAt",
            "url": f"replace(replace({_BLUESKY}.uri, 'at://', 'https://bsky.app/profile/'), 'app.bsky.feed.', '')",
            "image": f"{_BLUESKY}.embed | media || @ | images[].fullsize || thumbnail || external.thumb",
            "reach": f"{_BLUESKY}.repostCount",
        },
    ),
    Layout(
        "Mastodon",
        ("media_attachments", "reblog", "reblogs_count"),
        "contains(keys(@), 'content')",
        {
            "text": "(reblog || @) | join(' ', [spoiler_text, content][?@])",
            "url": "(reblog || @) | url || uri",
            "image": "(reblog || @).media_attachments[].[type == 'image' && (url || remote_url) || preview_url][]",
            "reach": "(reblog || @).reblogs_count",
        },
    ),
    Layout(
        "Telegram Desktop",
        ("date_unixtime", "text_entities", "date"),
        "type == 'message' || type == 'service'",
        {
            "text": "join('', map(&not_null(text, @), to_array(text || '')))",
            "created_at": "date_unixtime || date",
            "image": "photo || (starts_with(mime_type || '', 'image/') && file) || thumbnail",
        },
    ),
    Layout(
        "Zeeschuimer's X",
        ("source_platform",),
        "(data.tweet || data).legacy",
        {
            "id": "(data.tweet || data) | rest_id || legacy.id_str",
            "text": f"{_WEB_POST} | note_tweet.note_tweet_results.result.text || legacy.full_text",
            "created_at": "(data.tweet || data).legacy.created_at",
            "url": f"(data.tweet || data) | {_link(_X, '(rest_id || legacy.id_str)')}",
            "image": f"{_WEB_POST}.legacy | (extended_entities || entities).media[].media_url_https",
            "reach": "(data.tweet || data).legacy.retweet_count",
        },
    ),
    Layout(
        "Zeeschuimer's TikTok",
        ("source_platform",),
        "data.createTime",
        {
            "id": "data.id",
            "text": "data.desc",
            "created_at": "data.createTime",
            "url": "data | join('', ['https://www.tiktok.com/@', author.uniqueId || author || '', '/video/', id])",
            "image": "data.imagePost.images[].imageURL.urlList[0] || data.video.cover",
            "reach": "data.stats.shareCount",
        },
    ),
)


def layout_of(record: Record) -> Layout | None:
    for layout in LAYOUTS:
        if any(sign in record for sign in layout.signs) and follow(layout.test, record):
            return layout
    return None


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]}, {"types": ["string"]}, {"types": ["string"]})
    def _func_replace(self, text: str, old: str, new: str) -> str:
        return text.replace(old, new)


_OPTIONS = jmespath.Options(custom_functions=_Functions())


def follow(path: str, record: Record) -> Any:
    """Return what a path leads to in a record. That is None if it leads nowhere, or is no path at all."""
    try:
        return (compiled := _compile(path)) and compiled.search(record, _OPTIONS)
    except (JMESPathError, TypeError):
        return None


@cache
def _compile(path: str) -> Any:
    try:
        return jmespath.compile(path)
    except JMESPathError:
        return None
