"""Nothing that a reviewer does is dropped, by keys or by touch."""

import json
import random
import re
from contextlib import ExitStack, suppress

import pytest
from PIL import Image

from tests import desks, screenshots
from tests.clips import clip
from tests.helpers import picture, text_posts
from tests.system import servers
from tests.system.commands import wait_for
from tests.system.reviewers import InChromium

HOAX = "The city will cut the water for three days from Friday and the tankers will not come to any of the districts"


@pytest.fixture(params=["keys", "touch"])
def is_touch(request):
    return request.param == "touch"


@pytest.fixture
def at_desk(finished, page, tmp_path):
    """Serves a desk with some posts, and gives a function by which reviewers arrive at it."""

    def serve(posts):
        desks.add_posts(posts, tmp_path / "desk", finished / "bundle")
        address, _ = stack.enter_context(servers.desk(tmp_path / "desk"))

        def arrive(name, is_touch=False):
            size = {"width": 390, "height": 760} if is_touch else {"width": 1400, "height": 800}
            own = page.context.browser.new_page(viewport=size, has_touch=is_touch, is_mobile=is_touch)
            reviewer = InChromium(own).arrive(address, name)
            reviewer.click = own.tap if is_touch else own.click
            return reviewer

        return arrive

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def stored(tmp_path):
    """Waits until the desk's table has these labels and notes."""

    def read():
        rows = map(json.loads, (tmp_path / "desk/marks.jsonl").read_text().splitlines())
        return {row["id"]: (row["label"], row["note"]) for row in rows}

    def expect(expected):
        with suppress(AssertionError):
            wait_for(lambda: read() == expected, 15, 0.05)
        assert read() == expected

    return expect


def press(reviewer, button, notice):
    reviewer.read()
    with reviewer.moving_on():
        reviewer.click(button)
    reviewer.sees("#notice", notice)


def scroll_through(reviewer):
    reviewer.run("""return (async () => {
        for (let top = 0; top < document.body.scrollHeight; top += 200) {
            scrollTo(0, top);
            await new Promise((resolve) => requestAnimationFrame(resolve));
        }
    })()""")


def large_claim(count):
    rng = random.Random(0)
    return [(f"p{n}", f"{HOAX} {rng.getrandbits(16):x}x{n}") for n in range(count)]


def test_notes_are_kept_and_two_quick_undos_both_count(at_desk, stored, is_touch):
    posts = [(row["id"], row["text"]) for row in text_posts(4)]
    ana, id_of = at_desk(posts)("Ana", is_touch), {text: id for id, text in posts}
    first = id_of[ana.claim]
    ana.click("#note")
    ana.type("Typed without Enter, and long enough to need a second line on a phone")
    press(ana, "#fake", "Saved: 1 post")
    stored(marks := {first: ("fake", "Typed without Enter, and long enough to need a second line on a phone")})

    second = id_of[ana.claim]
    ana.click("#note")
    ana.type("Before a skip")
    with ana.moving_on():
        ana.click("#skip")
    ana.find(second)
    press(ana, "#real", "Saved")
    stored(marks | {second: ("real", "Before a skip")})
    ana.find(second)
    ana.page.fill("#note", "Afterwards")
    ana.click("#skip") if is_touch else ana.type("\n")
    stored(marks | {second: ("real", "Afterwards")})

    ana.page.dblclick("#undo") if is_touch else ana.type("zz")
    stored(marks)


def test_a_large_claim_takes_one_round_keeps_its_debunk_unticked_and_can_be_changed_whole(at_desk, stored, is_touch):
    posts = large_claim(147)
    ana = at_desk([*posts, ("debunk", f"{HOAX} DEBUNKED")])("Ana", is_touch)
    ana.find("p0")
    ana.click(".others h2 button")
    ana.click(".line:has-text('DEBUNKED') .tick input")
    scroll_through(ana)
    ana.page.fill("#note", "No such plan")
    press(ana, "#fake", "Saved: 147 posts")
    assert (ana.claim.endswith("DEBUNKED"), any(ana.ticked())) == (True, False)
    stored({id: ("fake", "No such plan") for id, _ in posts})

    ana.find("p7")
    ana.read()
    ana.click("#real")
    ana.sees("#notice", "similar posts kept the old label")
    counts = re.findall(r"\d+", ana.text_of("#notice"))
    assert sum(map(int, counts)) == 147
    scroll_through(ana)
    press(ana, "#real", f"Saved: {counts[1]} posts")
    stored({id: ("real", "") for id, _ in posts})


def test_a_copy_that_adds_a_link_to_another_site_is_shown_and_not_marked(at_desk, stored):
    posts = [("hoax", HOAX), ("repost", f"{HOAX} https://t.co/x"), ("checked", f"{HOAX} https://checks.example/1")]
    ana = at_desk(posts)("Ana")
    ana.find("hoax")
    assert (ana.ticked(), ana.texts(".flag")) == ([True, False], ["Another link"])
    press(ana, "#fake", "Saved: 2 posts")
    stored({"hoax": ("fake", ""), "repost": ("fake", "")})


def test_a_card_stays_with_a_reviewer_who_searches_and_a_colleague_is_told(at_desk):
    arrive = at_desk([("one", HOAX)])
    ana = arrive("Ana")
    ana.type("/nowhere\n")
    ana.sees(".empty", "No more cards have these words")
    arrive("Ben").sees(".empty", "Colleagues have the cards")
    ana.page.fill("#search", "")
    ana.sees("#card", HOAX)


def test_the_search_finds_unspaced_words_prefixed_ones_emoji_and_the_words_of_later_frames(at_desk, tmp_path):
    size = (640, 480)
    words = screenshots.draw(Image.new("RGB", size, "white"), HOAX, "DejaVuSans.ttf", 34, 60, "black", 28)
    (tmp_path / "a.mp4").write_bytes(clip([picture(1).resize(size)] * 10 + [words] * 10))
    picture(2).resize(size).save(tmp_path / "a.gif", save_all=True, append_images=[words])
    posts = [("zh", "北京将发生8级大地震"), ("ar", "أدوية ولقاحات"), ("emoji", "Look out🦈")]
    ana = at_desk([*posts, ("video", "A clip", "a.mp4"), ("gif", "Moving", "a.gif")])("Ana")
    for query, found in {
        "北京地震": "id zh",
        "لقاحات": "id ar",
        "🦈": "id emoji",
        "clip tankers": "id video",
        "moving tankers": "id gif",
    }.items():
        ana.page.fill("#search", query)
        ana.sees(".first .sources", found)
    ana.sees("#card", "only some of them")


def test_findings_follow_a_colleagues_marks_and_name_each_notes_author(at_desk):
    arrive = at_desk([("one", HOAX)])
    ana, ben = arrive("Ana"), arrive("Ben")
    ana.click("[data-view=findings]")
    ana.sees("#found", "0 findings")
    ben.find("one")
    ben.page.fill("#note", "The utility denies it")
    press(ben, "#fake", "Saved")
    ana.sees("#findingList", "Ben:The utility denies it")
