"""Several reviewers at one desk, over several days, in Chromium and Firefox."""

import json
import random
import shutil
from contextlib import suppress

import polars as pl
import pytest
from playwright.sync_api import expect

from eanbs.config import Params
from eanbs.demo import invent_text
from eanbs.storage.hashing import digest
from tests import desks
from tests.clips import clip, scenes
from tests.helpers import picture, text_posts
from tests.image_host import image_host
from tests.system import servers
from tests.system.commands import eanbs, free_port, set_params, wait_for
from tests.system.reviewers import InChromium, InFirefox

HOSTILE = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script> =1+1 ${x} {{ 7*7 }} &amp;"
VIRAL = invent_text(random.Random(40), "storm", True)
TOKEN = "ein-schönes-geheimnis-密码"
HOAX = "The city will cut the water for 3.5 days from Friday and the tankers will not come"


@pytest.fixture
def ana(page):
    return InChromium(page)


@pytest.fixture
def ben():
    reviewer = InFirefox()
    yield reviewer
    reviewer.driver.quit()


@pytest.fixture
def add(finished, tmp_path):
    picture(700).save(tmp_path / "viral.png")

    return lambda posts, day="2030-01-01", **more: desks.add_posts(
        posts, tmp_path / "desk", finished / "bundle", day=day, **more
    )


@pytest.fixture(params=["ana", "ben"], ids=["chromium", "firefox"])
def reviewer(request):
    (chosen := request.getfixturevalue(request.param)).resize(1400, 800)
    yield chosen
    assert chosen.run("return window.errors ?? []") == []


def marks_table(folder):
    return {row["id"]: row["label"] for row in map(json.loads, (folder / "marks.jsonl").read_text().splitlines())}


def test_a_team_over_two_days_and_a_killed_server(add, ana, ben, workspace, tmp_path):
    plain = [{"id": row["id"], "text": row["text"]} for row in text_posts(8, seed=5)]
    add(
        [*plain, {"id": "hostile", "text": HOSTILE}, {"id": "viral", "text": VIRAL, "image": "viral.png"}], "2030-01-01"
    )
    folder, port, ids = tmp_path / "desk", free_port(), {row["text"]: row["id"] for row in plain}
    ids |= {HOSTILE: "hostile", VIRAL: "viral"}
    with servers.desk(folder, port, EANBS_TOKEN=TOKEN) as (address, _):
        ana.arrive(address, "Ana", TOKEN)
        ben.arrive(address, "Ben", TOKEN)
        assert ana.claim != ben.claim
        ana.sees("#entries", "Ben is on it")
        ana.find("script")
        assert ana.claim == HOSTILE.replace("&amp;", "&")
        ana.mark("f", "Saved: 1 post marked fake")
        ben.sees("#latest", "fake by Ana")
        ben.find("script")
        ben.mark("r", "A colleague disagrees")
        ben.find("script")
        ben.sees("#card", "a colleague settles it")
        ben.mark("r", "Saved")
        ben.find("viral")
        ben.mark("f", "Saved")
        wait_for(lambda: marks_table(folder) == {"viral": "fake"})
        ana.open("todo")
        expected = {"viral": "fake", ids[ana.claim]: "real"}
        ana.mark("r", "Saved")

    waiting = ana.claim
    ana.read()
    ana.type("u")
    ana.sees("#problem", "may not be saved")
    assert ana.claim == waiting
    with servers.desk(folder, port, EANBS_TOKEN=TOKEN):
        ana.sees("#problem", "Your mark was not saved")
        ana.mark("u", "Saved")
        expected[ids[waiting]] = ""
        ana.mark("f", "Saved")
        ana.mark("z", "Undone")
        ana.open("disputed")
        ana.sees("#covered", "settles")
        ana.mark("r", "Saved")

        add(
            [
                {"id": "copy", "text": f"RT @a: {VIRAL}", "image": "viral.png"},
                {"id": "photo", "text": "Calm here today", "image": "viral.png"},
            ],
            "2030-01-02",
        )
        ben.arrive(address)  # It asks for neither the name nor the token again.
        ben.sees("[data-view=confirm]", "1")
        ben.open("confirm")
        ben.sees("#card", "fake by Ben")
        ben.mark("c", "1 post confirmed")
        ben.find("Calm here")
        ben.sees("#card", "This picture was seen before, under another caption")
        ben.mark("r", "Saved")
    for reviewer in (ana, ben):
        assert reviewer.run("return [errors, window.ran ?? null]") == [[], None]

    sources = Params.load(workspace / "params.yaml").model_dump()["sources"]
    set_params(workspace, {"sources": [*sources, {"path": str(folder / "marks.jsonl")}]})
    eanbs("run", workspace, "--until", "split")
    expected |= {"hostile": "real", "copy": "fake", "photo": "real"}
    rows = pl.read_parquet(workspace / "artifacts/rows.parquet").filter(source=1)
    assert {id: {0: "real", 1: "fake", None: ""}[label] for id, label in rows["id", "label"].rows()} == expected
    ledger = pl.read_parquet(workspace / "artifacts/ledger.parquet").tail(len(expected))
    assert dict(ledger["id", "reason"].rows()) == {id: None if label else "no_label" for id, label in expected.items()}


def sees_marks(folder, expected):
    with suppress(AssertionError):
        wait_for(lambda: marks_table(folder) == expected, 10, 0.05)
    assert marks_table(folder) == expected


def test_one_key_marks_only_what_says_the_same_today_and_tomorrow(add, reviewer, tmp_path):
    repeats = [(f"repeat{n}", f"{HOAX} http://t.co/{n // 2}") for n in range(800)]
    others = [("debunk", f"HOAX: {HOAX}"), ("number", HOAX.replace("3.5", "35")), ("question", f"{HOAX}?")]
    add(repeats + others)
    with servers.desk(folder := tmp_path / "desk") as (address, _):
        reviewer.arrive(address, "Ana").find("repeat0")
        assert reviewer.ticked() == [True, False, False, False]
        assert sorted(reviewer.texts(".differs")) == ["35", "?", "HOAX"]
        reviewer.type("a1")
        reviewer.arrive(reviewer.run("return location.href"))
        assert reviewer.ticked() == [False, True, True, True]
        reviewer.type("1234")
        reviewer.mark("f", "Saved: 800 posts marked fake. This card is not finished.")
        sees_marks(folder, expected := {id: "fake" for id, _ in repeats})
        reviewer.type("a")
        reviewer.mark("u", "Saved: 3 posts")

        add([("copy", f"RT @a: {HOAX}"), ("denial", HOAX.replace("will cut", "will not cut"))], "2030-01-02")
        reviewer.sees("[data-view=confirm]", "1")
        reviewer.open("confirm")
        assert reviewer.ticked()[:3] == [False, True, False]
        reviewer.mark("c", "1 post confirmed")
        reviewer.read()
        reviewer.type("c")
        reviewer.sees("#notice", "Nothing was marked")
        reviewer.find("repeat7")
        reviewer.mark("r", "Saved: 801 posts marked real.")
        sees_marks(folder, dict.fromkeys([*expected, "copy"], "real") | {id: "" for id, _ in others})


def test_no_mark_falls_on_a_card_that_was_not_read(add, reviewer, tmp_path):
    picture(700).save(tmp_path / "again.jpg")
    add([("first", HOAX, "viral.png"), ("second", HOAX, "again.jpg"), *((a["id"], a["text"]) for a in text_posts(4))])
    with servers.desk(folder := tmp_path / "desk") as (address, _):
        reviewer.arrive(address, "Ana").find("first")
        assert reviewer.ticked() == [True, True]
        top = reviewer.run("return document.querySelector('.others .content').getBoundingClientRect().top")
        reviewer.resize(1400, int(top + 20 + reviewer.run("return document.querySelector('footer').offsetHeight")))
        reviewer.arrive(reviewer.run("return location.href"))
        reviewer.mark("f", "Saved: 1 post marked fake. This card is not finished.")
        reviewer.resize(1400, 800)
        reviewer.mark("f", "Saved: 1 post")

        reviewer.open("todo")
        reviewer.read()
        with reviewer.moving_on():
            reviewer.click("#real")
        reviewer.read()
        reviewer.type(" \n")
        reviewer.run("""const key = {key: 'u', bubbles: true};
            const press = () => document.body.dispatchEvent(new KeyboardEvent('keydown', key));
            new MutationObserver(press).observe(document.querySelector('#card'), {childList: true});
            setTimeout(press, 200); press();""")
        reviewer.sees("#notice", "too soon")
        reviewer.read()
        assert sorted(marks_table(folder).values()) == ["", "fake", "fake", "real"]


def test_a_lost_answer_behind_a_proxy_is_found_and_undo_takes_that_very_mark(add, reviewer, tmp_path):
    add([(a["id"], a["text"]) for a in text_posts(5)])
    with servers.desk(folder := tmp_path / "desk", EANBS_TOKEN=TOKEN) as (address, _), servers.proxy(address) as proxy:
        reviewer.arrive(f"{proxy.url}/team/desk/", "Ana", TOKEN)
        reviewer.mark("r", "Saved")
        first, waiting = wait_for(lambda: marks_table(folder)), reviewer.claim
        proxy.loses = ("/api/marks", "/api/look")
        reviewer.read()
        reviewer.type("f")
        reviewer.sees("#problem", "may not be saved")
        proxy.loses = ()
        reviewer.sees("#notice", "Saved: 1 post marked fake")
        reviewer.sees("[data-view=todo]", "3")
        reviewer.arrive(reviewer.run("return location.href"))
        reviewer.mark("z", "Undone")
        assert (reviewer.claim, reviewer.text_of("#problem")) == (waiting, "")
        sees_marks(folder, first)

        shutil.move(folder, tmp_path / "moved")
        reviewer.read()
        reviewer.type("f")
        reviewer.sees("#problem", "Your mark was not saved. The desk's files were moved")
        assert not folder.exists()


def test_a_card_shows_each_post_as_its_readers_saw_it(add, reviewer, tmp_path):
    (tmp_path / "clip.webm").write_bytes(clip(scenes(1, 2, 3, 4), "webm", "libvpx"))
    arabic = "RT @town_news: السفر ممنوع بسبب Covid-19 في جميع المحافظات!"
    add(
        [
            ("video", "Clip", "clip.webm"),
            ("arabic", arabic, "gone.jpg", "2030-03-05"),
            ("lost", "Fish &amp; chips", "viral.png"),
        ]
    )
    (tmp_path / "desk/images" / digest((tmp_path / "viral.png").read_bytes())).unlink()
    with servers.desk(tmp_path / "desk") as (address, _):
        reviewer.arrive(address, "Ana").find("arabic")
        assert reviewer.run("return getComputedStyle(document.querySelector('.first .text')).direction") == "rtl"
        reviewer.sees(".first", "Its picture is missing")
        reviewer.sees(".first .sources", "Mar 5, 2030 ·")
        reviewer.find("chips")
        assert (reviewer.claim, reviewer.texts("#card .hit")) == ("Fish & chips", ["chips"])
        reviewer.sees(".pictures", "The picture is missing")
        reviewer.find("Clip")
        assert reviewer.texts("#card .picture") == ["▶ Video"]
        reviewer.click("#blur")
        assert "blur" in reviewer.run("return getComputedStyle(document.querySelector('.main img')).filter")
        for _ in range(2):
            reviewer.click(".main")
        wait_for(lambda: reviewer.run("return document.querySelector('video')?.currentTime > 0"), 30, 0.1)
        reviewer.type("fp")  # A mark does nothing behind the player.

        reviewer.resize(740, 340)
        assert reviewer.run("return document.querySelector('footer').offsetHeight") < 70
        assert reviewer.run("return document.documentElement.scrollWidth <= innerWidth")
    assert marks_table(tmp_path / "desk") == {}


def test_a_finding_leaves_the_desk_from_a_phone(add, ana, page, tmp_path):
    add([("hoax", HOAX), ("calm", "A calm day at the harbour")])
    page.set_viewport_size({"width": 360, "height": 640})
    with servers.desk(tmp_path / "desk") as (address, _):
        ana.arrive(address, "Ana").find("tankers")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        ana.type("nThe utility denies it: https://water.example/news.\n")
        ana.mark("f", "Saved")
        ana.find("harbour")
        ana.mark("r", "Saved")
        ana.click("[data-view=findings]")
        ana.sees("#found", "2 findings")
        page.select_option("[name=label]", "fake")
        page.fill("[name=day]", page.evaluate("new Date().toLocaleDateString('sv')"))
        ana.arrive(page.url).sees("#found", "1 finding")
        expect(page.locator("#findingList .note a")).to_have_attribute("href", "https://water.example/news")
        for format in ("csv", "json"):
            with page.expect_download() as download:
                ana.click(f"#{format}")
            download.value.save_as(tmp_path / f"findings.{format}")
        (row,) = pl.read_csv(tmp_path / "findings.csv").to_dicts()
        assert ana.arrive(row["card"]).claim == row["claim"] == HOAX


def test_another_site_can_neither_mark_nor_read(add, reviewer, tmp_path):
    board = add([("post", HOAX)])
    marking = json.dumps({"who": "x", "step": "1", "label": "fake", "posts": [desks.key_of(board, "post")]})
    own_way = {"headers": {"X-Desk": "1", "Content-Type": "application/json"}}

    def tries(address, options):
        sent = json.dumps({"method": "POST", "body": marking, **options})
        answer = f"fetch('{address}/api/marks', {sent}).then((a) => a.type, () => 'refused')"
        reviewer.run(f"window.got = null; {answer}.then((a) => window.got = a)")
        return wait_for(lambda: reviewer.run("return window.got"), 30, 0.05)

    with (
        servers.desk(tmp_path / "desk") as (address, _),
        image_host(lambda ask, _: ask.reply(200, b"<p>Hi", Content_Type="text/html")) as site,
    ):
        reviewer.load(site.url)
        assert [tries(address, each) for each in ({}, own_way, own_way | {"mode": "no-cors"})] == ["refused"] * 3
        assert desks.labels(board) == {}
        reviewer.arrive(address, "Ana")
        assert (tries(address, own_way), desks.labels(board)) == ("basic", {"post": "fake"})
