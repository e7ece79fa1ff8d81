"""Several reviewers at one desk, over several days, in Chromium and Firefox."""

import json
import random

import polars as pl
import pytest
from playwright.sync_api import expect

from eanbs.config import Params
from eanbs.demo import invent_text
from tests import desks
from tests.helpers import picture, text_posts, write_table
from tests.image_host import image_host
from tests.system import servers
from tests.system.commands import eanbs, free_port, set_params, wait_for
from tests.system.reviewers import InChromium, InFirefox

HOSTILE = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script> =1+1 ${x} {{ 7*7 }} &amp;"
VIRAL = invent_text(random.Random(40), "storm", True)
TOKEN = "a-secret-of-enough-length"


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

    def run(rows, day):
        table = write_table(tmp_path / f"{day}.csv", [{"image": ""} | row for row in rows])
        return desks.add(table, tmp_path / "desk", finished / "bundle", day=day)

    return run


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
        assert ana.claim == HOSTILE
        ana.mark("f", "Saved: 1 post marked fake")
        ben.sees("#latest", "fake by Ana")
        ben.find("script")
        ben.mark("r", "A colleague disagrees")
        ben.find("viral")
        ben.mark("f", "Saved")
        wait_for(lambda: marks_table(folder) == {"viral": "fake"})
        ana.open("todo")
        expected = {"viral": "fake", ids[ana.claim]: "real"}
        ana.mark("r", "Saved")

    waiting = ana.claim
    ana.type("u")
    ana.sees("#problem", "Your mark was not saved")
    assert ana.claim == waiting
    with servers.desk(folder, port, EANBS_TOKEN=TOKEN):
        ana.mark("u", "Saved")
        expected[ids[waiting]] = ""
        ana.mark("f", "Saved")
        ana.mark("z", "Undone")
        ana.open("disputed")
        ana.sees("#covered", "settles")
        ana.mark("r", "Saved")

        add(
            [
                {"id": "copy", "text": f"RT @a: {VIRAL}"},
                {"id": "photo", "text": "Calm here today", "image": "viral.png"},
            ],
            "2030-01-02",
        )
        ben.arrive(address)  # It asks for neither the name nor the token again.
        ben.sees("[data-view=confirm]", "1")
        ben.open("confirm")
        ben.sees("#card", "Checked before: fake by Ben")
        ben.mark("c", "1 post confirmed")
        ben.open("todo")
        ben.sees("#card", "This picture was marked under other words")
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


def test_a_card_cannot_mislabel(add, ana, page, tmp_path):
    rows = [
        {"id": f"repeat{n}", "text": f"{VIRAL} http://t.co/{n // 2}", "url": f"https://posts.example/{n}"}
        for n in range(800)
    ]
    rows += [{"id": "debunk", "text": f"NOT TRUE: {VIRAL}"}]
    rows += [{"id": f"more{n}", "text": f"{VIRAL} and {'so ' * n}on"} for n in range(6)]
    others = [{"id": row["id"], "text": row["text"]} for row in text_posts(4, seed=6)]
    add([row | {"image": "viral.png"} for row in rows] + others, "2030-01-01")
    folder = tmp_path / "desk"
    with servers.desk(folder) as (address, _):
        ana.arrive(address, "Ana")
        ana.find("repeat0")
        ana.type("m")
        page.locator(".line", has_text="NOT TRUE").locator(".tick input").uncheck()
        page.get_by_label("Blur pictures").check()
        assert "blur" in page.locator(".main img").evaluate("image => getComputedStyle(image).filter")
        for _ in range(2):
            page.locator(".main").click()
        expect(page.locator("#viewer img")).to_be_visible()
        page.keyboard.press("f")  # It does nothing behind the large picture.
        page.keyboard.press("Escape")
        ana.type("a")
        ana.mark("f", "Saved: 806 posts marked fake. This card is not finished.")
        assert ana.claim.startswith("NOT TRUE")
        ana.mark("r", "Saved: 1 post")

        ana.open("todo")
        page.locator("#real").dblclick(delay=150)
        ana.sees("[data-view=todo]", "3")
        for _ in range(5):
            page.keyboard.down("f")
            page.wait_for_timeout(150)
        page.keyboard.up("f")
        ana.sees("[data-view=todo]", "2")
        wait_for(lambda: len(marks_table(folder)) >= 809)
        assert sorted(marks_table(folder).values()) == ["fake"] * 807 + ["real"] * 2


def test_a_phone_marks_only_what_it_has_shown_and_another_site_gets_nothing(add, ana, page, tmp_path):
    rows = [{"id": f"copy{n}", "text": f"{VIRAL} {'very ' * n}odd {'x' * 60}", "image": "viral.png"} for n in range(5)]
    add([*rows, {"id": "other", "text": "سمكة قرش في الشارع بعد الفيضان!", "image": "viral.png"}], "2030-01-01")
    folder = tmp_path / "desk"
    with servers.desk(folder) as (address, _), image_host(lambda request, _: request.reply(200, b"<p>Hello")) as site:
        page.set_viewport_size({"width": 360, "height": 640})
        ana.arrive(address, "Ana")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        first_claim = page.locator(".claims section").first.locator(".tick input").count()
        assert page.locator(".tick input:checked").count() == first_claim < 6
        page.locator(".line.first").scroll_into_view_if_needed()
        ana.mark("f", "This card is not finished")
        assert 1 <= len(wait_for(lambda: marks_table(folder))) < 5

        page.goto(site.url)
        attempt = """([url, options]) =>
            fetch(url, { method: "POST", body: '{"who": "x", "deal": true}', ...options })
            .then((answer) => answer.text(), () => "refused")"""
        for options in ({}, {"headers": {"X-Desk": "1"}}, {"mode": "no-cors"}):
            assert page.evaluate(attempt, [f"{address}/api/look", options]) in ("refused", "")
