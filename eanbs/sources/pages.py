"""Unpack the pages in which an API hands out several posts at once."""

from collections.abc import Callable, Iterator
from typing import Any

from eanbs.sources.layouts import Record, follow

_LISTS = ("data", "statuses", "feed", "posts", "tweets", "messages", "items", "results", "records", "rows")
_MAX_DEPTH = 4


def posts_in(value: Any, is_post: Callable[[Record], bool], depth: int = 0) -> Iterator[Any]:
    """Yield the posts in a JSON value, which is a post, a list of posts or a page that holds such a list."""
    inside = _contents(value, is_post) if depth < _MAX_DEPTH else None
    if inside is None:
        yield value
    else:
        for each in inside:
            yield from posts_in(each, is_post, depth + 1)


def _contents(value: Any, is_post: Callable[[Record], bool]) -> list[Any] | None:
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or is_post(value):
        return None
    if isinstance(data := value.get("data"), dict) and "text" in data:  # X's stream has one post on a page.
        value = value | {"data": [data]}
    if isinstance(chats := follow("chats.list", value), list):  # Telegram exports a whole account so.
        return chats
    for name in _LISTS:
        if isinstance(posts := value.get(name), list):
            # Telegram also lists what happened to a chat, such as a new title.
            posts = [post for post in posts if not (isinstance(post, dict) and post.get("type") == "service")]
            return _with_includes(posts, value) if name == "data" else posts
    # A page of X's that found nothing has no list.
    return (
        []
        if "result_count" in (follow("keys(meta)", value) or ()) or value.keys() - {"__twarc"} == {"errors"}
        else None
    )


def _with_includes(posts: list[Any], page: Record) -> list[Any]:
    """Give each post its media and the post that it repeats. X's API v2 lists those apart, once for the page."""
    media = {each.get("media_key"): each for each in follow("includes.media[?type(media_key) == 'string']", page) or ()}
    referenced = {str(each["id"]): each for each in follow("includes.tweets[?id]", page) or ()}
    authors = {str(each["id"]): each for each in follow("includes.users[?id]", page) or ()}
    for post in filter(lambda each: isinstance(each, dict), (*referenced.values(), *posts)):
        if keys := follow("attachments.media_keys[?type(@) == 'string']", post):
            post["attachments"]["media"] = [media[key] for key in keys if key in media]
        if author := authors.get(str(post.get("author_id"))):
            post["author"] = author
    for post in posts:
        for reference in follow("referenced_tweets[?id]", post) or ():
            original = referenced.get(str(reference["id"]), {})
            reference.update({key: value for key, value in original.items() if key != "referenced_tweets"})
    return posts
