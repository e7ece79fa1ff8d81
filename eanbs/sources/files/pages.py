"""Extract the posts from paginated API responses."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from eanbs.sources.files.cells import Record
from eanbs.sources.roles.columns import plain, usual_columns
from eanbs.sources.roles.layouts import query_path

_LISTS = (
    *("data", "statuses", "feed", "posts", "tweets", "messages", "items", "results", "records", "rows"),
    *("children", "orderedItems", "result", "list"),
)
_SUCCESS = re.compile(r"\W*(ok|done|.*success.*|no (results?|data).*|.*成功)?\W*", re.IGNORECASE)
_MAX_DEPTH = 4

IsPost = Callable[[Record], bool]


def posts_in(value: Any, is_post: IsPost, depth: int = 0) -> Iterator[Any]:
    """Yield the posts in a JSON value, which is a post, a list of posts or a page that holds such a list."""
    inside = _contents(value, is_post) if isinstance(value, dict) else value
    if isinstance(inside, list) and depth < _MAX_DEPTH:
        for each in inside:
            yield from posts_in(each, is_post, depth + 1)
    else:
        yield value


def _contents(value: dict[str, Any], is_post: IsPost) -> list[Any] | None:
    lists = list(_lists_in(value))
    if "message" not in value and not any(name in _LISTS for name, _ in lists) and is_post(value):
        return None
    usual = [each for name, each in lists if name in _LISTS]
    of_posts = [each for _, each in lists if any(isinstance(post, dict) and is_post(post) for post in each[:10])]
    has_single_post = isinstance(value.get("data"), dict) and "text" in value["data"]
    # An API reports its success as `message`, which is also a usual name of a post's text.
    rest = {name: each for name, each in value.items() if name != "message"}
    is_report = rest != value and _SUCCESS.fullmatch(str(value["message"] or "")[:200]) and not _has_id(value)
    if is_post(rest if is_report else value):
        may_be_page = usual and not (_has_id(value) and is_post(rest))
        return next((each for each in usual if each in of_posts and _has_id(each[0])), None) if may_be_page else None
    if has_single_post:
        return _with_includes([value["data"]], value)
    # Telegram's export of a whole account.
    if chats := query_path("[chats.list, left_chats.list][] | [?messages]", value):
        return [
            each | {"in_chat": chat.get("id")} for chat in chats for each in query_path("messages[?id]", chat) or ()
        ]
    of_objects = [each for _, each in lists if is_report and each and isinstance(each[0], dict)]
    if found := [each for each in usual if each in of_posts] or usual or sorted(of_posts or of_objects, key=len)[-1:]:
        return _with_includes(found[0], value)
    is_empty = "result_count" in (query_path("keys(meta)", value) or ()) or value.keys() - {"__twarc"} == {"errors"}
    return [] if is_empty or (is_report and "data" in value and not value["data"]) else None


def _lists_in(value: Record, depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Yield an object's lists with their keys, then those one level down, except under X's `includes`."""
    yield from ((name, each) for name, each in value.items() if isinstance(each, list) and name != "errors")
    for name, each in value.items():
        if isinstance(each, dict) and not depth and name != "includes":
            yield from _lists_in(each, depth + 1)


def _has_id(value: Any) -> bool:
    return isinstance(value, dict) and bool(usual_columns("id", {name: plain(name) for name in value}))


def _with_includes(posts: list[Any], page: Record) -> list[Any]:
    """Attach to each post its media, poll, author and referenced posts, which X lists once per page in `includes`."""
    if "includes" not in page:
        return posts
    media, polls, cited, authors = (
        {str(each[key]): each for each in query_path(f"includes | ({kind})[?{key}]", page) or ()}
        for kind, key in (("media", "media_key"), ("polls", "id"), ("posts || tweets", "id"), ("users", "id"))
    )
    for post in filter(lambda each: isinstance(each, dict), (*cited.values(), *posts)):
        for name, keys, known in (("media", "media_keys", media), ("polls", "poll_ids", polls)):
            if own := query_path(f"attachments.{keys}[?type(@) == 'string']", post):
                post["attachments"][name] = [known[key] for key in own if key in known]
        if author := authors.get(str(post.get("author_id"))):
            post["author"] = author
    references = "(referenced_posts || referenced_tweets)[?id]"
    # A repost may reference a post that quotes a third, so referenced posts are expanded first. No chain is longer.
    originals = {id: {k: v for k, v in each.items() if not k.startswith("referenced_")} for id, each in cited.items()}
    for citing, known in ((cited.values(), originals), (posts, cited)):
        for reference in (each for post in citing for each in query_path(references, post) or ()):
            reference.update(known.get(str(reference["id"]), {}))
    return posts
