"""Several reviewers at one desk, over several days, in Chromium and Firefox."""

import json
import random

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from eanbs.config import Params
from eanbs.demo import invent_text
from tests import desks
from tests.helpers import picture, text_posts, write_table
from tests.image_host import image_host
from tests.system import servers
from tests.system.commands import eanbs, free_port, launch_browser, launch_firefox, set_params, wait_for

HOSTILE = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script> =1+1 ${x} {{ 7*7 }} &amp;"
VIRAL = invent_text(random.Random(40), "storm", True)
TOKEN = "a-secret-of-enough-length"


class Reviewer:
    def __init__(self, browser, address, name, token=None, width=1280, height=800):
        self.page = page = browser.new_context(viewport={"width": width, "height": height}).new_page()
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(address)
        for prompt, answer in (("Your name", name), ("token", token)):
            if answer:
                expect(page.locator("#prompt")).to_contain_text(prompt)
                expect(page.locator("#answer")).to_be_focused()
                page.keyboard.type(answer)
                page.keyboard.press("Enter")
        self.sees("h1", "")

    def sees(self, selector, text):
        expect(self.page.locator(selector).first).to_contain_text(text, timeout=20_000)

    @property
    def claim(self):
        return self.page.locator(".line.first .text").first.text_content()

    def find(self, query, text=None):
        self.page.keyboard.press("/")
        with self.page.expect_response(lambda response: response.url.endswith("look")):
            self.page.locator("#search").fill(query)
        self.sees("#listTitle", "Found on 1 card")
        self.sees("#card", text or query)
        self.page.keyboard.press("Enter")

    def open(self, view):
        self.page.locator(f"[data-view={view}]").click()
        expect(self.page.locator(f"[data-view={view}]")).to_have_attribute("aria-pressed", "true")

    def mark(self, key, notice):
        """Press a key, and wait until the page has moved on."""
        self.page.evaluate("document.querySelector('#card > *').classList.add('before')")
        self.page.keyboard.press(key)
        expect(self.page.locator(".before")).to_have_count(0)
        self.sees("#notice", notice)


@pytest.fixture
def browsers():
    with sync_playwright() as playwright:
        chromium, firefox = launch_browser(playwright), launch_firefox(playwright)
        yield chromium, firefox
        chromium.close()
        firefox.close()


@pytest.fixture
def add(finished, tmp_path):
    picture(700).save(tmp_path / "viral.png")

    def run(rows, day):
        table = write_table(tmp_path / f"{day}.csv", [{"image": ""} | row for row in rows])
        return desks.add(table, tmp_path / "desk", finished / "bundle", day=day)

    return run


def marks_table(folder):
    return {row["id"]: row["label"] for row in map(json.loads, (folder / "marks.jsonl").read_text().splitlines())}


def test_a_team_over_two_days_and_a_killed_server(add, browsers, workspace, tmp_path):
    plain = [{"id": row["id"], "text": row["text"]} for row in text_posts(8, seed=5)]
    add(
        [*plain, {"id": "hostile", "text": HOSTILE}, {"id": "viral", "text": VIRAL, "image": "viral.png"}], "2030-01-01"
    )
    folder, port, ids = tmp_path / "desk", free_port(), {row["text"]: row["id"] for row in plain}
    ids |= {HOSTILE: "hostile", VIRAL: "viral"}
    with servers.desk(folder, port, EANBS_TOKEN=TOKEN) as (address, _):
        ana, ben = (
            Reviewer(browser, address, name, TOKEN) for browser, name in zip(browsers, ("Ana", "Ben"), strict=True)
        )
        assert ana.claim != ben.claim
        ana.sees("#entries", "Ben is on it")
        ana.find("onerror")
        assert ana.claim == HOSTILE
        ana.mark("f", "Saved: 1 post marked fake")
        ben.sees("#latest", "fake by Ana")
        ben.find("onerror")
        ben.mark("r", "A colleague disagrees")
        ben.find("viral", VIRAL)
        ben.mark("f", "Saved")
        wait_for(lambda: marks_table(folder) == {"viral": "fake"})
        ana.open("todo")
        expected = {"viral": "fake", ids[ana.claim]: "real"}
        ana.mark("r", "Saved")

    waiting = ana.claim
    ana.page.keyboard.press("u")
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
        ben.page.reload()  # It asks for neither the name nor the token again.
        ben.sees("[data-view=confirm]", "1")
        ben.open("confirm")
        ben.sees("#card", "Checked before: fake by Ben")
        ben.mark("c", "1 post confirmed")
        ben.open("todo")
        ben.sees("#card", "This picture was marked under other words")
        ben.mark("r", "Saved")
    for reviewer in (ana, ben):
        assert (reviewer.errors, reviewer.page.evaluate("window.ran")) == ([], None)

    sources = Params.load(workspace / "params.yaml").model_dump()["sources"]
    set_params(workspace, {"sources": [*sources, {"path": str(folder / "marks.jsonl")}]})
    eanbs("run", workspace, "--until", "split")
    expected |= {"hostile": "real", "copy": "fake", "photo": "real"}
    rows = pl.read_parquet(workspace / "artifacts/rows.parquet").filter(source=1)
    assert {id: {0: "real", 1: "fake", None: ""}[label] for id, label in rows["id", "label"].rows()} == expected
    ledger = pl.read_parquet(workspace / "artifacts/ledger.parquet").tail(len(expected))
    assert dict(ledger["id", "reason"].rows()) == {id: None if label else "no_label" for id, label in expected.items()}


def test_a_card_cannot_mislabel(add, page, tmp_path):
    rows = [
        {"id": f"repeat{n}", "text": f"{VIRAL} http://t.co/{n // 2}", "url": f"https://posts.example/{n}"}
        for n in range(800)
    ]
    rows += [{"id": "debunk", "text": f"NOT TRUE: {VIRAL}"}]
    others = [{"id": row["id"], "text": row["text"]} for row in text_posts(4, seed=6)]
    add([row | {"image": "viral.png"} for row in rows] + others, "2030-01-01")
    folder = tmp_path / "desk"
    with servers.desk(folder) as (address, _):
        ana = Reviewer(page.context.browser, address, "Ana")
        page = ana.page
        ana.find("debunk", "NOT TRUE")
        ana.sees("#covered", "801 posts")
        page.locator(".line", has_text="NOT TRUE").locator(".tick input").uncheck()
        page.get_by_label("Blur pictures").check()
        assert "blur" in page.locator(".main img").evaluate("image => getComputedStyle(image).filter")
        for _ in range(2):
            page.locator(".main").click()
        expect(page.locator("#viewer img")).to_be_visible()
        page.keyboard.press("f")  # It does nothing behind the large picture.
        page.keyboard.press("Escape")
        ana.mark("f", "Saved: 800 posts marked fake. This card is not finished.")
        assert ana.claim.startswith("NOT TRUE")
        ana.mark("r", "Saved: 1 post")

        ana.open("todo")
        page.get_by_role("button", name="Real").dblclick(delay=150)
        ana.sees("[data-view=todo]", "3")
        for _ in range(5):
            page.keyboard.down("f")
            page.wait_for_timeout(150)
        page.keyboard.up("f")
        ana.sees("[data-view=todo]", "2")
        wait_for(lambda: len(marks_table(folder)) >= 803)
        assert sorted(marks_table(folder).values()) == ["fake"] * 801 + ["real"] * 2


def test_a_phone_marks_only_what_it_has_shown_and_another_site_gets_nothing(add, page, tmp_path):
    rows = [{"id": f"copy{n}", "text": f"{VIRAL} {'very ' * n}odd {'x' * 60}", "image": "viral.png"} for n in range(5)]
    add([*rows, {"id": "other", "text": "سمكة قرش في الشارع بعد الفيضان!", "image": "viral.png"}], "2030-01-01")
    folder = tmp_path / "desk"
    with servers.desk(folder) as (address, _), image_host(lambda request, _: request.reply(200, b"<p>Hello")) as site:
        ana = Reviewer(page.context.browser, address, "Ana", width=360, height=640)
        assert ana.page.evaluate("document.documentElement.scrollWidth") <= 360
        first_claim = ana.page.locator(".claims section").first.locator(".tick input").count()
        assert ana.page.locator(".tick input:checked").count() == first_claim < 6
        ana.mark("f", "This card is not finished")
        assert 1 <= len(wait_for(lambda: marks_table(folder))) < 5

        other = ana.page.context.new_page()
        other.goto(site.url)
        attempt = """([url, options]) =>
            fetch(url, { method: "POST", body: '{"who": "x", "deal": true}', ...options })
            .then((answer) => answer.text(), () => "refused")"""
        for options in ({}, {"headers": {"X-Desk": "1"}}, {"mode": "no-cors"}):
            assert other.evaluate(attempt, [f"{address}/api/look", options]) in ("refused", "")
