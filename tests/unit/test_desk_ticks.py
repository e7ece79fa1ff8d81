"""A mark lands only on the posts that it was meant for, and evidence stands beside the post that it is about."""

import pytest
from PIL import Image, ImageDraw

from eanbs import Detector
from eanbs.desk.line_keys import line_of as name_of_line
from eanbs.desk.work.display import show
from eanbs.desk.work.polling import Poll, answer_poll
from tests import desks, screenshots
from tests.clips import clip, scenes
from tests.desks import card_of, cards, ids_of, labels, line_of, mark, ticked, words
from tests.helpers import picture

HOAX = "The city will cut the water for 3.5 days from Friday and the tankers will not come"


@pytest.mark.parametrize(
    "repeat",
    [
        f"RT @friend: {HOAX} https://t.co/a1", f"{HOAX.upper()}!!!", f"“{HOAX}.” via @news", f"{HOAX}\u200b\n",
        HOAX.replace("water", "#water"), f"@a @b {HOAX} pic.twitter.com/x1", f"转发微博//@某人:{HOAX}",
    ],
)  # fmt: skip
def test_a_repost_says_the_same(repeat):
    assert name_of_line(repeat, []) == name_of_line(HOAX, [])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (HOAX, HOAX.replace("3.5", "35")), (HOAX, HOAX.replace("3.5", "3,5")), (HOAX, f"{HOAX}?"), (HOAX, f"{HOAX}؟"),
        (HOAX, f"{HOAX} 🤥"), (HOAX, f"{HOAX} ;)"), (HOAX, HOAX.replace(" not", "")), (HOAX, f"FALSE: {HOAX}"),
        (HOAX, HOAX.replace("will cut", "w\u0336i\u0336l\u0336l\u0336 cut")), ("It is -5 today", "It is 5 today"),
        ("Up by 5%", "Up by 5"), ("$5 each", "€5 each"), ("the therapist", "the the rapist"), ("वह जीता", "वह जाता"),
        ("Watch this https://t.co/a", "Watch this https://t.co/b"), ("x" * 10_000 + " yes", "x" * 10_000 + " no"),
        ("Watch youtu.be/aaA1", "Watch youtu.be/bbB2"),
        ("快看这个视频马上就要被删掉了 t.cn/A1", "快看这个视频马上就要被删掉了 t.cn/B2"),
        (f"{HOAX} https://youtu.be/a", f"{HOAX} https://youtu.be/b"), ("It spreads via water", "It spreads water"),
    ],
)  # fmt: skip
def test_any_other_post_does_not(one, other):
    assert name_of_line(one, []) != name_of_line(other, [])


def test_only_repeats_start_ticked_today_and_tomorrow_and_differences_are_highlighted(add):
    others = {"debunk": f"HOAX: {HOAX}", "number": HOAX.replace("3.5", "35"), "short": HOAX.replace(" not", "")}
    board = add(("hoax", HOAX), ("repeat", f"RT @a: {HOAX}"), *others.items(), ("shown", HOAX, "a.png"))
    card = card_of(board, "hoax")
    lines = {desks.ids_in(line)[0]: line for line in card["lines"]}
    assert ticked(card) == ["hoax", "repeat"]
    assert [words(lines[id]["text"], "differs") for id in ("debunk", "number")] == ["HOAX", "35"]
    assert (lines["short"]["text"]["lacks"], lines["shown"]["other_media"]) == ("not", "It adds media")

    mark(board, "Ana", "fake", "hoax", "repeat")
    (card,) = cards(board := add(("question", f"{HOAX}?")), "confirm")
    assert (ticked(card), card["confirms"]) == ([], "fake")
    (card,) = cards(add(("late", f"{HOAX} https://t.co/b")), "confirm")
    assert ticked(card) == ["late"]


def test_a_change_of_mind_covers_what_was_marked_together_and_nothing_else(add):
    board = add(("hoax", HOAX), ("longer", f"{HOAX} at all"), ("debunk", f"HOAX: {HOAX}"))
    mark(board, "Ana", "real", "hoax", "longer")
    mark(board, "Ana", "real", "debunk")
    board = add(("copy", f"RT @a: {HOAX} at all"), ("denial", HOAX.replace("will cut", "will not cut")))
    mark(board, "Ben", "real", "copy", "denial")
    assert ticked(card_of(board, "hoax")) == ["copy", "hoax", "longer"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("https://cdn.example/1.mp4", "https://cdn.example/2.mp4"), ("gone.jpg", "gone.jpg"), ("", "gone.jpg"),
        ("a.png|b.png", "a.png|c.png"), ("a.png", "a.png|gone.jpg"), ("1.bin", "2.bin"), ("1.mp4", "2.mp4"),
    ],
)  # fmt: skip
def test_one_caption_over_other_media_is_another_post(add, tmp_path, first, second):
    picture(3).save(tmp_path / "c.png")
    for number in (1, 2):
        (tmp_path / f"{number}.bin").write_bytes(bytes([number] * 99))
        (tmp_path / f"{number}.mp4").write_bytes(clip(scenes(10, 20 + number)))  # They open with the same scene.
    mark(add(("first", HOAX, first), day="2030-01-01"), "Ana", "fake", "first")
    board = add(("second", HOAX, second), day="2030-01-02")
    assert labels(board) == {"first": "fake"}
    assert [ticked(card) for card in cards(board)] == [["second"]]


def test_a_post_that_comes_again_with_its_picture_replaces_itself_and_keeps_its_mark(add):
    board = add(("post", HOAX, "https://cdn.example/a.png"), ("copy", f"{HOAX} at all"), ("other", "Calm", "gone.png"))
    mark(board, "Ana", "fake", "post", note="Checked.")
    for images in (("a.png", "b.png"), ("gone.png", "")):
        board = add(("post", HOAX, images[0]), ("other", "Calm", images[1]))
        assert board.db.execute("SELECT count(*) FROM posts").fetchone()[0] == 3
        assert [len(line_of(board, id)["media"]) for id in ("post", "other")] == [1, 1]
        assert (labels(board), line_of(board, "post")["own"]["note"]) == ({"post": "fake"}, "Checked.")
    assert [len(desks.search(board, query)) for query in ("tankers", "calm")] == [1, 1]


def test_a_returning_post_keeps_a_mark_made_meanwhile_and_changes_no_other(add, monkeypatch):
    board = add(("post", HOAX, "gone.png"), ("twin", "Calm", "b.png"), ("other", "Calm", "gone.png"))
    earlier = desks.key_of(board, "post")
    mark(board, "Ana", "real", "twin")
    mark(board, "Ana", "fake", "other")
    monkeypatch.setattr(Detector, "explain", lambda *_: mark(board, "Ben", "fake", "post") and [])
    later = add(("post", HOAX, "a.png"), ("other", "Calm", "b.png"))
    assert labels(later) == {"post": "fake", "twin": "real", "other": "fake"}
    assert ticked(desks.card(later, post=earlier)) == ["post"]


def test_a_resized_picture_shares_a_tick_and_a_doctored_one_does_not(add, tmp_path):
    picture(1).resize((200, 150)).save(tmp_path / "small.jpg", quality=60)
    ImageDraw.Draw(doctored := picture(1)).line((20, 20, 60, 60), "red", 4)
    doctored.save(tmp_path / "doctored.png")
    add(("first", HOAX, "a.png"))
    add(("small", HOAX, "small.jpg"))
    assert ticked(card_of(add(("doctored", HOAX, "doctored.png")), "first")) == ["first", "small"]


def test_a_repeat_follows_its_own_post_and_not_a_marked_debunk(add):
    mark(add(("hoax", HOAX), ("debunk", f"HOAX: {HOAX}")), "Ana", "real", "debunk")
    assert ticked(card_of(add(("repeat", f"RT @a: {HOAX}")), "hoax")) == ["hoax", "repeat"]


def test_a_disagreement_is_dealt_only_to_someone_who_can_settle_it(add):
    mark(board := add(("post", HOAX)), "Ben", "fake", "post")
    mark(board, "Ana", "real", "post")
    assert desks.card(board, view="disputed", deal=True) is None
    assert answer_poll(board, Poll(who="Cy", view="disputed", deal=True))["card"]


def test_the_same_row_of_another_day_is_another_post(add):
    mark(add({"text": HOAX, "image": "gone.png"}, day="2030-01-01"), "Ana", "fake", "1")
    assert len(cards(add({"text": HOAX, "image": "a.png"}, day="2030-01-02"))) == 1


@pytest.mark.parametrize(
    "messages",
    [
        ("The schools close tomorrow", "Our team won the cup"),
        ("תיסגר מחר העיר כולה לתנועה", "הקבוצה זכתה בגביע אמש בערב"),
    ],
)
def test_two_chats_in_one_app_are_two_claims(add, tmp_path, messages):
    buttons = (
        "Family Group tap here for info. Messages and calls are encrypted. Only people in this chat can read them."
    )
    for name, message in zip(("one", "other"), messages, strict=True):
        chat = screenshots.draw(Image.new("RGB", (720, 460), "white"), buttons, "DejaVuSans.ttf", 26, 20, "black", 44)
        screenshots.draw(chat, "Forwarded many times", "DejaVuSans.ttf", 26, 170, "black", 44)
        screenshots.draw(chat, message, "DejaVuSans.ttf", 30, 230, "black", 44)
        screenshots.draw(chat, "Type a message", "DejaVuSans.ttf", 26, 400, "black", 44).save(tmp_path / f"{name}.png")
    board = add(("one", "", "one.png"), ("other", "", "other.png"))
    assert sorted(map(ids_of, cards(board))) == [[["one"]], [["other"]]]


def test_an_older_picture_moves_up_but_the_days_own_news_does_not(add):
    board = add(("old", "Calm on the beach", "a.png", "2029-05-01"), ("news", "Fire", "b.png", "2030-01-01"))
    mark(board, "Ana", "real", "old", "news")
    board = add(("again", HOAX, "b.png|mirror.png", "2030-01-02"), ("same day", "Smoke", "b.png", "2030-01-02"))
    card = card_of(board, "again")
    assert (card["heading"], "2029-05-01" in card["reasons"][0]) == ("An older picture under a new caption", True)
    assert "caption" not in card_of(board, "same day")["heading"]
    about = {words(each["text"]): each["file"] for each in card["lines"][0]["marked_pictures"]}
    assert [about["Fire"], about["Calm on the beach"]] == [each["file"] for each in card["lines"][0]["media"]]
    assert board.standing(card["id"]).lifts["older"] > 0


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_an_older_picture_is_shown_with_its_post_whichever_came_or_was_marked_first(add, order):
    posts = {
        "old": ("old", "Calm on the beach", "a.png", "2029-05-01"),
        "new": ("new", HOAX, "mirror.png", "2030-01-02"),
    }
    mark(add(posts[order[0]], day="2030-01-02"), "Ana", "real", order[0])
    board = add(posts[order[1]], day="2030-01-03")
    new, old = card_of(board, "new"), card_of(board, "old")
    (earlier,) = new["lines"][0]["marked_pictures"]
    assert new["heading"] == "An older picture under a new caption"
    assert (earlier["is_earlier"], earlier["date"], earlier["key"]) == (True, "2029-05-01", desks.key_of(board, "old"))
    assert earlier["image"] == old["lines"][0]["media"][0]["file"]
    assert "caption" not in old["heading"]
    assert not any(each["is_earlier"] for each in old["lines"][0]["marked_pictures"])


def test_a_search_opens_on_the_post_that_it_found(add):
    board = add(("hoax", HOAX), ("repeat", HOAX), ("debunk", f"Débunked: {HOAX}"))
    first = desks.card(board, query="debunk", deal=True)["lines"][0]
    assert (desks.ids_in(first), words(first["text"], "hit")) == (["debunk"], "Débunked")


def test_a_text_is_shown_as_a_reader_sees_it():
    shown = show("RT @town_news: السفر ممنوع بسبب Covid-19 &amp;amp; <b> https://t.co/x")
    assert (shown["dir"], shown["parts"][0]) == ("rtl", ["RT @town_news", "packaging"])
    assert "& <b>" in words(shown)
    assert show("שלום means peace in Hebrew")["dir"] == "ltr"
