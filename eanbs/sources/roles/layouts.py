"""The layouts of platforms' exports, each declared as JMESPath expressions instead of having its own reader."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError

from eanbs.sources.files.cells import Record


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    evidence: str
    """A JMESPath predicate. A table has this layout if it holds for one of its rows."""
    owns: str
    """The normalised names of platform fields that look like roles. Any other such column was added by the user."""
    paths: Mapping[str, tuple[str, ...]]
    """Each role's paths. All are read for the text and the images; for other roles, the first non-empty one is used."""
    no_post: str = ""
    """A JMESPath predicate for the rows to skip."""
    notes: tuple[tuple[str, str], ...] = ()
    """Pairs of a JMESPath predicate and the warning for the rows that match it."""


_X_LINK = "fill('https://x.com/i/status/{}', @)"
_X1 = "(retweeted_status || @)"
_X1_TEXT = "extended_tweet.full_text || full_text || text"
_X1_MEDIA = "extended_tweet || @ | (extended_entities || entities).media[].media_url_https"
_X2_CITED = "(referenced_posts || referenced_tweets)"
_X2 = f"(({_X2_CITED}[?(type == 'retweeted' || type == 'reposted') && text] | [0]) || @)"
_X2_QUOTED = f"{_X2}.referenced_posts || {_X2}.referenced_tweets | [?type == 'quoted'] | [0]"
_X2_TEXT = "(note_post || note_tweet).text || text"
_X2_MEDIA = "attachments.media[].not_null(url, preview_image_url)"
_WEB = "((data.tweet || data).legacy.retweeted_status_result.result || data | tweet || @)"
_WEB_QUOTED = f"{_WEB}.quoted_status_result.result | tweet || @"
_WEB_TEXT = "note_tweet.note_tweet_results.result.text || legacy.full_text"
_BLUESKY = "(post || @)"
_BLUESKY_QUOTED = f"{_BLUESKY}.embed.record | record || @"
_BLUESKY_MEDIA = "media || @ | (images || items)[].fullsize || thumbnail || external.thumb"
_COMMIT, _DID = "(payload || commit)", "(payload || @).did"
_BLUESKY_BLOBS = (
    '(payload || commit).record.embed | media || @ | ((images || items)[].image || [external.thumb])[].ref."$link"'
)
_BLUESKY_CDN = f"join('/', ['https://cdn.bsky.app/img/feed_fullsize/plain', {_DID}, '{{}}@jpeg'])"
_TOOT = "(reblog || @)"
_TOOT_MEDIA = "media_attachments[].[type == 'image' && url || preview_url || remote_url][]"
_TELEGRAM_FILE = "(starts_with(mime_type || '', 'image/') || starts_with(mime_type || '', 'video/')) && file || null"
_REDDIT = "(kind && data || @)"
# A gallery lists its images in order. Other media are inline in the text, and those with a `t` are emotes.
_REDDIT_MEDIA = "pick(media_metadata, gallery_data.items[].media_id || keys(media_metadata))[?!t].s.not_null(u, gif)"
# Apify's CSV has a column for each entry of a list.
_CAROUSEL, _CHILDREN = (
    f"[{', '.join(map(column.format, range(20)))}][?@]" for column in ('"images/{}"', '"childPosts/{}/displayUrl"')
)

LAYOUTS = (
    Layout(
        "eanbs fetch",
        "outcome && type(fetched_from) == 'array'",
        "idstr noteposttext notetweettext extendedtweetfulltext fulltext posturl tweeturl permalink",
        {},
    ),
    Layout(
        "X's API v1.1",
        "id_str && (full_text || text) && (user.screen_name || user.id_str"
        " || [entities, extended_entities, extended_tweet, retweeted_status, quoted_status][?type(@) == 'object'])",
        "text fulltext",
        {
            "text": (f"{_X1} | {_X1_TEXT}", f"{_X1}.quoted_status | {_X1_TEXT}"),
            "url": (f"id_str | {_X_LINK}",),
            "image": (f"{_X1} | {_X1_MEDIA}", f"{_X1}.quoted_status | {_X1_MEDIA}"),
        },
    ),
    Layout(
        "X's API v2",
        f"to_number(id) && text && ((edit_history_post_ids || edit_history_tweet_ids)[0] || {_X2_CITED}[0].type"
        " || (note_post || note_tweet).text || attachments.media_keys[0]"
        " || public_metrics.not_null(repost_count, retweet_count) != null)",
        "text",
        {
            "text": (
                f"{_X2} | {_X2_TEXT}",
                f"{_X2}.attachments.polls[].options[].label",
                f"{_X2}.entities.urls[].title",
                f"{_X2_QUOTED} | {_X2_TEXT}",
            ),
            "url": (f"id | {_X_LINK}",),
            "image": (
                _X2_MEDIA,
                f"{_X2}.{_X2_MEDIA}",
                f"{_X2_QUOTED} | {_X2_MEDIA}",
                f"{_X2}.entities.urls[].images[0].url",
            ),
            "reach": ("public_metrics.repost_count", "public_metrics.retweet_count"),
        },
        notes=(
            (
                f"attachments.media_keys && !({_X2_MEDIA})",
                "the post has a picture whose url was not asked for. "
                "Ask X for expansions=attachments.media_keys and media.fields=url,preview_image_url",
            ),
        ),
    ),
    Layout(
        "Bluesky",
        f"{_BLUESKY} | starts_with(uri, 'at://') && record.createdAt",
        "repostcount",
        {
            "id": (f"{_BLUESKY}.uri",),
            "text": (
                f"{_BLUESKY}.record.text",
                f"{_BLUESKY} | embed || record.embed | (media || @).external.title",
                f"{_BLUESKY_QUOTED} | value.text",
            ),
            "created_at": (f"{_BLUESKY}.record.createdAt",),
            "url": (f"replace(replace({_BLUESKY}.uri, 'at://', 'https://bsky.app/profile/'), 'app.bsky.feed.', '')",),
            "image": (f"{_BLUESKY}.embed | {_BLUESKY_MEDIA}", f"{_BLUESKY_QUOTED} | embeds[0] | {_BLUESKY_MEDIA}"),
            "reach": (f"{_BLUESKY}.repostCount",),
        },
    ),
    Layout(
        "Bluesky's Jetstream",
        f"starts_with({_DID}, 'did:') && (time_us || payload.seq != null)",
        "",
        {
            "id": (f"join('/', ['at:/', {_DID}, {_COMMIT}.collection, {_COMMIT}.rkey])",),
            "text": (f"{_COMMIT}.record.text", f"{_COMMIT}.record.embed | (media || @).external.title"),
            "created_at": (f"{_COMMIT}.record.createdAt",),
            "url": (f"join('/', ['https://bsky.app/profile', {_DID}, 'post', {_COMMIT}.rkey])",),
            "image": (f"fill({_BLUESKY_CDN}, {_BLUESKY_BLOBS})",),
        },
        no_post=f"!({_COMMIT}.collection == 'app.bsky.feed.post' && {_COMMIT}.record)",
    ),
    Layout(
        "Mastodon",
        "content != null && (type(media_attachments) == 'array' || type(reblog.media_attachments) == 'array')",
        "content url",
        {
            "text": (
                f"{_TOOT}.[spoiler_text, content, poll.options[].title, card.title][]",
                f"{_TOOT}.quote.quoted_status.content",
            ),
            "url": (f"{_TOOT} | url || uri",),
            "image": (f"{_TOOT}.{_TOOT_MEDIA}", f"{_TOOT}.quote.quoted_status.{_TOOT_MEDIA}", f"{_TOOT}.card.image"),
            "reach": (f"{_TOOT}.reblogs_count",),
        },
    ),
    Layout(
        "Telegram Desktop",
        "(type == 'message' || type == 'service') && date"
        " && (date_unixtime || text_entities || id && (from || actor) && (from_id || actor_id)"
        " || from_id && starts_with(from_id, 'user'))",
        "id text date photo",
        {
            "id": ("in_chat && join('/', [in_chat, id])", "id"),
            "text": ("join('', map(&not_null(text, @), to_array(text || '')))", "poll.[question, answers[].text][]"),
            "created_at": ("date_unixtime", "date"),
            "image": (f"[photo, {_TELEGRAM_FILE}, thumbnail][?@ && !starts_with(@, '(File ')]",),
        },
        no_post="type == 'service'",
        notes=(("[photo, file][?@ && starts_with(@, '(File ')]", "Telegram has left a file out of the export"),),
    ),
    Layout(
        "Zeeschuimer's X",
        "source_platform && (data.tweet || data).legacy",
        "id",
        {
            "id": ("(data.tweet || data) | rest_id || legacy.id_str",),
            "text": (
                f"{_WEB} | {_WEB_TEXT}",
                f"{_WEB}.card.legacy.binding_values[?key == 'title' || ends_with(key, '_label')].value.string_value",
                f"{_WEB_QUOTED} | {_WEB_TEXT}",
            ),
            "created_at": ("(data.tweet || data).legacy.created_at",),
            "url": (f"(data.tweet || data) | rest_id || legacy.id_str | {_X_LINK}",),
            "image": (f"{_WEB}.legacy | {_X1_MEDIA}", f"{_WEB_QUOTED} | legacy | {_X1_MEDIA}"),
            "reach": ("(data.tweet || data).legacy.retweet_count",),
        },
    ),
    Layout(
        "Zeeschuimer's TikTok",
        "source_platform && data.createTime",
        "id",
        {
            "id": ("data.id",),
            "text": ("data.desc",),
            "created_at": ("data.createTime",),
            "url": ("data | join('', ['https://www.tiktok.com/@', author.uniqueId || author || '', '/video/', id])",),
            "image": ("data.imagePost.images[].imageURL.urlList[0] || data.video.cover",),
            "reach": ("data.stats.shareCount",),
        },
    ),
    Layout(
        "Meta's Content Library",
        'creation_time && (mcl_url || post_owner.id || "post_owner.id")',
        "text",
        {
            "text": ("text", "link_attachment.name"),
            "created_at": ("creation_time",),
            "url": ("mcl_url",),
            "image": ("multimedia",),
            "reach": ("statistics.share_count", "statistics.views"),
        },
        notes=(
            (
                "!contains(keys(@), 'text') || multimedia[?!url]",
                "the text or a picture's url was not asked for. Ask Meta for the fields text and multimedia{url}",
            ),
        ),
    ),
    Layout(
        "Reddit",
        f"kind == 'more' && data.children || ({_REDDIT} | subreddit && created_utc && (selftext != null || link_id))",
        "id body url permalink created viewcount",
        {
            "id": (f"{_REDDIT}.id",),
            "text": (
                f"{_REDDIT}.[title, selftext, body, crosspost_parent_list[0].[title, selftext],"
                " poll_data.options[].text][] | [?@ != '[removed]' && @ != '[deleted]']",
            ),
            "created_at": (f"{_REDDIT}.created_utc",),
            "url": (
                f"{_REDDIT}.permalink | starts_with(@, '/') && fill('https://www.reddit.com{{}}', @) || @",
                f"{_REDDIT}.url",
            ),
            "image": (
                *(f"{post} | {_REDDIT_MEDIA}" for post in (_REDDIT, f"{_REDDIT}.crosspost_parent_list[0]")),
                f"{_REDDIT} | preview.images[].source.url || (contains(url, '//i.redd.it/') && url || null)",
            ),
            "reach": (f"{_REDDIT}.score | to_number(@) < `0` && '0' || @",),
        },
        no_post="kind == 'more'",
        notes=(("data.replies.data.children", "the comment has replies inside it, which are not read"),),
    ),
    Layout(
        "Apify's Instagram",
        "shortCode && displayUrl",
        "images videourl",
        {
            "image": (f"images || childPosts[].displayUrl || {_CAROUSEL} || {_CHILDREN} || displayUrl",),
            "reach": ("videoPlayCount", "videoViewCount"),
        },
    ),
)


def layout_of(record: Record) -> Layout | None:
    return next((layout for layout in LAYOUTS if query_path(layout.evidence, record)), None)


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]}, {"types": ["string"]}, {"types": ["string"]})
    def _func_replace(self, text: str, old: str, new: str) -> str:
        return text.replace(old, new)

    @functions.signature({"types": ["string"]}, {"types": ["string", "number", "array"]})
    def _func_fill(self, template: str, values: Any) -> Any:
        """Put a value, or each of several, in the place of `{}`."""
        if isinstance(values, list):
            return [self._func_fill(template, each) for each in values]
        return template.replace("{}", str(values))

    @functions.signature({"types": ["object"]}, {"types": ["array-string"]})
    def _func_pick(self, values: Record, keys: list[str]) -> list[Any]:
        return list(map(values.get, keys))


_OPTIONS = jmespath.Options(custom_functions=_Functions())


def query_path(path: str, record: Record | None) -> Any:
    """Evaluate a JMESPath expression on a record. Return None if it matches nothing or is invalid."""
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
