"""Posts as platforms and collectors export them. The shapes are theirs, and the content is invented."""

import json

import pytest

from eanbs.post import ImageProblem
from eanbs.sources.image_cells import names_in_cell
from tests.helpers import picture
from tests.tables import rows_of, write_lines

TEXT, CUT, PHOTO, DAY = "The ferry has sunk", "The ferry…", "https://img.example/w_1,h_2/a.jpg", "2024-05-01T10:00:00Z"
X_LINK = "https://x.com/i/status/7"
X_MEDIA = {"media": [{"media_url_https": PHOTO}]}
X2 = {"id": "7", "created_at": DAY, "public_metrics": {"retweet_count": 4}}
BLUESKY = {
    "uri": "at://did:example:a/app.bsky.feed.post/7",
    "record": {"text": TEXT, "createdAt": DAY},
    "repostCount": 4,
}
BLUESKY_IDS = (BLUESKY["uri"], "https://bsky.app/profile/did:example:a/post/7")
TOOT = {"content": TEXT, "spoiler_text": "", "url": "https://social.example/7", "reblogs_count": 4}
WEB = {
    "note_tweet": {"note_tweet_results": {"result": {"text": TEXT}}},
    "legacy": {"full_text": CUT, "extended_entities": X_MEDIA},
}

EXPORTS = {
    "X v1.1": (
        {
            "id": 7e0,
            "id_str": "7",
            "created_at": DAY,
            "text": CUT,
            "retweet_count": 4,
            "extended_tweet": {"full_text": TEXT, "extended_entities": X_MEDIA},
        },
        ("7", X_LINK),
    ),
    "X v1.1, a retweet in a search": (
        {
            "statuses": [
                {
                    "id_str": "7",
                    "created_at": DAY,
                    "full_text": CUT,
                    "retweet_count": 4,
                    "retweeted_status": {"full_text": TEXT, "entities": X_MEDIA},
                }
            ]
        },
        ("7", X_LINK),
    ),
    "X v2, a page": (
        {
            "data": [
                X2 | {"text": CUT, "note_tweet": {"text": TEXT}, "attachments": {"media_keys": ["3_1", "3_gone"]}}
            ],
            "includes": {"media": [{"media_key": "3_0", "url": "other"}, {"media_key": "3_1", "url": PHOTO}]},
            "errors": [{"title": "Not Found Error"}],
        },
        ("7", X_LINK),
    ),
    "X v2, a retweet in a stream": (
        {
            "data": X2 | {"text": CUT, "referenced_tweets": [{"type": "retweeted", "id": "6"}]},
            "includes": {
                "tweets": [{"id": "6", "text": TEXT, "attachments": {"media_keys": ["7_1"]}}],
                "media": [{"media_key": "7_1", "type": "video", "preview_image_url": PHOTO}],
            },
        },
        ("7", X_LINK),
    ),
    "X v2, flattened": (X2 | {"text": TEXT, "attachments": {"media": [{"url": PHOTO}]}}, ("7", X_LINK)),
    "Bluesky": (BLUESKY | {"embed": {"images": [{"fullsize": PHOTO}]}}, BLUESKY_IDS),
    "Bluesky, a feed": (
        {"feed": [{"post": BLUESKY | {"embed": {"media": {"images": [{"fullsize": PHOTO}]}}}}]},
        BLUESKY_IDS,
    ),
    "Mastodon": (
        [
            TOOT
            | {
                "id": "7",
                "created_at": DAY,
                "media_attachments": [{"type": "image", "url": PHOTO, "preview_url": "small"}],
            }
        ],
        ("7", TOOT["url"]),
    ),
    "Mastodon, a boost": (
        {
            "id": "7",
            "created_at": DAY,
            "content": "",
            "reblog": TOOT | {"media_attachments": [{"type": "video", "url": "film", "preview_url": PHOTO}]},
        },
        ("7", TOOT["url"]),
    ),
    "Zeeschuimer's X, a retweet": (
        {
            "id": 1,
            "source_platform": "twitter.com",
            "data": {
                "rest_id": "7",
                "legacy": {
                    "created_at": DAY,
                    "full_text": CUT,
                    "retweet_count": 4,
                    "retweeted_status_result": {"result": {"tweet": WEB}},
                },
            },
        },
        ("7", X_LINK),
    ),
    "Zeeschuimer's TikTok": (
        {
            "source_platform": "tiktok.com",
            "data": {
                "id": "7",
                "desc": TEXT,
                "createTime": DAY,
                "author": {"uniqueId": "a"},
                "video": {"cover": PHOTO},
                "stats": {"shareCount": 4},
            },
        },
        ("7", "https://www.tiktok.com/@a/video/7"),
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_recognised_with_no_option(tmp_path, name):
    record, (id, link) = EXPORTS[name]
    (row,) = rows_of(write_lines(tmp_path / "posts.jsonl", [record]))
    assert row.cells == {"id": id, "text": TEXT, "image": PHOTO, "created_at": DAY, "url": link, "reach": "4"}
    assert row.images == (ImageProblem.URL,)


def test_the_rows_of_one_file_may_differ(tmp_path):
    records = [{"meta": {"result_count": 0}}, *(record for record, _ in EXPORTS.values()), {"full_text": TEXT}]
    assert [row.text for row in rows_of(write_lines(tmp_path / "a.jsonl", records))] == [TEXT] * (len(EXPORTS) + 1)


def test_telegrams_pieces_are_joined_and_its_service_messages_left_out(tmp_path):
    picture(0).save(tmp_path / "a.jpg")
    messages = [
        {"id": 1, "type": "service", "date": DAY, "action": "edit_group_title", "text": ""},
        {
            "id": 2,
            "type": "message",
            "date": DAY,
            "date_unixtime": "1714557600",
            "photo": "a.jpg",
            "text": ["The ", {"type": "bold", "text": "ferry"}, " has sunk"],
        },
    ]
    for document in ({"name": "A", "messages": messages}, {"chats": {"list": [{"messages": messages}]}}):
        (tmp_path / "result.json").write_text(json.dumps(document, indent=1))
        (row,) = rows_of(tmp_path / "result.json")
        assert (row.id, row.text, row.cells["created_at"], row.images) == (
            "2",
            TEXT,
            "1714557600",
            (tmp_path / "a.jpg",),
        )


QUOTED, HEADLINE, OTHER_PHOTO = "It was a drill", "Ferry company says little", "https://img.example/b.jpg"
CDN = "https://cdn.bsky.app/img/feed_fullsize/plain/did:example:a/{}@jpeg"
EVENT = {"did": "did:example:a", "time_us": 1, "kind": "commit"}
REDDIT = {"id": "a1", "subreddit": "boats", "created_utc": 1714557600.0, "title": TEXT, "permalink": "/r/boats/a1"}

ALL_THAT_IS_SHOWN = {
    "X, a repost of a long post that quotes another, with a poll and a link": (
        {
            "data": [{"id": "7", "text": CUT, "referenced_posts": [{"type": "retweeted", "id": "6"}]}],
            "includes": {
                "posts": [
                    {
                        "id": "6",
                        "text": CUT,
                        "note_post": {"text": TEXT},
                        "attachments": {"poll_ids": ["1"]},
                        "entities": {"urls": [{"title": HEADLINE}]},
                        "referenced_posts": [{"type": "quoted", "id": "5"}],
                    },
                    {"id": "5", "text": QUOTED, "attachments": {"media_keys": ["3_1"]}},
                ],
                "polls": [{"id": "1", "options": [{"label": "True"}, {"label": "False"}]}],
                "media": [{"media_key": "3_1", "url": PHOTO}],
            },
        },
        [TEXT, "True", "False", HEADLINE, QUOTED],
        [PHOTO],
    ),
    "X v1.1, a quote": (
        {"id_str": "7", "text": TEXT, "user": {"id": 1}, "quoted_status": {"text": QUOTED, "entities": X_MEDIA}},
        [TEXT, QUOTED],
        [PHOTO],
    ),
    "Bluesky, a gallery beside a quote": (
        BLUESKY
        | {
            "embed": {
                "media": {"items": [{"fullsize": PHOTO}]},
                "record": {"record": {"value": {"text": QUOTED}, "embeds": [{"images": [{"fullsize": OTHER_PHOTO}]}]}},
            }
        },
        [TEXT, QUOTED],
        [PHOTO, OTHER_PHOTO],
    ),
    "Jetstream, after a like": (
        [
            EVENT | {"commit": {"collection": "app.bsky.feed.like", "record": {"subject": "a"}}},
            EVENT
            | {
                "commit": {
                    "collection": "app.bsky.feed.post",
                    "rkey": "7",
                    "record": {
                        "text": TEXT,
                        "embed": {"external": {"title": HEADLINE, "thumb": {"ref": {"$link": "c"}}}},
                    },
                }
            },
        ],
        [TEXT, HEADLINE],
        [CDN.format("c")],
    ),
    "Mastodon, a poll, a card and a quote": (
        TOOT
        | {
            "media_attachments": [{"type": "unknown", "remote_url": PHOTO}],
            "poll": {"options": [{"title": "True"}]},
            "card": {"title": HEADLINE, "image": OTHER_PHOTO},
            "quote": {"quoted_status": {"content": QUOTED}},
        },
        [TEXT, "True", HEADLINE, QUOTED],
        [PHOTO, OTHER_PHOTO],
    ),
    "Telegram, a poll whose file was left out, in a chat that was left": (
        {
            "left_chats": {
                "list": [
                    {
                        "id": 3,
                        "messages": [
                            {"id": 7, "type": "message", "date": DAY, "from_id": "user1", "text": ""}
                            | {"photo": "(File not included.)", "poll": {"question": TEXT, "answers": [{"text": "No"}]}}
                        ],
                    }
                ]
            }
        },
        [TEXT, "No"],
        [],
    ),
    "Meta's Content Library": (
        {"creation_time": DAY, "mcl_url": "a", "text": TEXT, "link_attachment": {"name": HEADLINE}}
        | {"multimedia": [{"type": "photo", "url": PHOTO}]},
        [TEXT, HEADLINE],
        [PHOTO],
    ),
    "Reddit, a gallery in a listing": (
        {
            "kind": "Listing",
            "data": {
                "children": [
                    {
                        "kind": "t3",
                        "data": REDDIT
                        | {"selftext": QUOTED, "gallery_data": {"items": [{"media_id": "b"}, {"media_id": "a"}]}}
                        | {"media_metadata": {"a": {"s": {"u": OTHER_PHOTO}}, "b": {"s": {"u": PHOTO}}}},
                    },
                    {"kind": "more", "data": {"children": ["a2"]}},
                ]
            },
        },
        [TEXT, QUOTED],
        [PHOTO, OTHER_PHOTO],
    ),
    "Reddit, a link in a dump": (
        REDDIT
        | {"selftext": "[removed]", "url": "https://a.example", "preview": {"images": [{"source": {"url": PHOTO}}]}},
        [TEXT],
        [PHOTO],
    ),
    "Apify's Instagram": ({"shortCode": "a", "caption": TEXT, "images": [], "displayUrl": PHOTO}, [TEXT], [PHOTO]),
}


@pytest.mark.parametrize("name", ALL_THAT_IS_SHOWN)
def test_a_row_has_all_that_its_post_shows(tmp_path, name):
    record, lines, pictures = ALL_THAT_IS_SHOWN[name]
    (row,) = rows_of(write_lines(tmp_path / "posts.jsonl", [record]))
    assert (row.text.split("\n"), names_in_cell(row.cells["image"])) == (lines, pictures)
