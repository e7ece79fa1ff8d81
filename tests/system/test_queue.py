import json
import shutil

import polars as pl
import pytest
from playwright.sync_api import expect

from eanbs.config import Params
from tests.helpers import picture, text_posts, write_table
from tests.system.commands import eanbs, set_params

HOSTILE = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script>\u2028 =1+1 ${x} {{ 7*7 }}"
FILE = "<img src=x onerror=window.ran=1>.png"


@pytest.fixture(scope="module")
def built(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    for number, name in enumerate([FILE, "viral.png"]):
        picture(700 + number).save(folder / name)
    rows = [
        {"id": HOSTILE, "text": HOSTILE, "image": FILE},
        {"id": "arabic", "text": "سمكة قرش في الشارع بعد الفيضان!", "image": ""},
        {"id": "chinese", "text": "突发：地震后市政府通报大桥已经封闭" * 4 + "x" * 200, "image": ""},
        *(row | {"id": f"viral{n}", "image": "viral.png"} for n, row in enumerate(text_posts(9, seed=5))),
    ]
    table = write_table(folder / f"{FILE}.csv", rows)
    for name in ("queue", "other"):
        eanbs("review", table, "--model", finished / "bundle", "--out", folder / name, "--seen", finished)
    return folder


def find(page, query):
    page.keyboard.press("/")
    page.locator("#search").fill(query)
    page.keyboard.press("Enter")
    return page.locator(".card.current")


def download(page, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download marks").click()
    started.value.save_as(path := folder / "marks.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def test_marks_survive_a_reload_and_train_the_next_model(built, workspace, tmp_path, page):
    queue = shutil.move(shutil.copytree(built / "queue", tmp_path / "first place"), tmp_path / "queue")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((queue / "index.html").as_uri())
    expect(page.locator(".card")).to_have_count(4)
    assert find(page, "onerror").locator(".claim").text_content() == HOSTILE
    page.keyboard.press("f")
    assert find(page, "قرش").locator(".claim").evaluate("node => getComputedStyle(node).direction") == "rtl"
    for key in "rzu":
        page.keyboard.press(key)
    find(page, "地震")
    for key in "fz":
        page.keyboard.press(key)
    card = find(page, "viral")
    card.locator(".copy input").first.uncheck()
    shown = [card.locator(".claim").text_content(), *card.locator(".copy .text").all_text_contents()[1:]]
    page.keyboard.press("r")

    page.reload()
    expect(page.locator("#progress")).to_have_text("3 of 4 marked")
    page.locator("#filter").select_option("open")
    expect(page.locator(".claim")).to_contain_text("地震")
    marks = download(page, queue)
    assert len(shown) == 4
    assert {row["text"]: row["mark"] for row in marks if row["id"] != "arabic"} == {HOSTILE: "fake"} | dict.fromkeys(
        shown, "real"
    )
    assert page.evaluate("window.ran") is None
    assert errors == []
    assert all(url.startswith(queue.as_uri()) for url in requests)

    sources = [*Params.load(workspace / "params.yaml").model_dump()["sources"], {"path": str(queue / "marks.jsonl")}]
    set_params(workspace, {"sources": sources})
    eanbs("run", workspace, "--until", "train")
    added = pl.read_parquet(workspace / "artifacts/grouped.parquet").filter(source=1)
    assert {id: (label, bool(image)) for id, label, image in added.select("id", "label", "image").rows()} == {
        row["id"]: ({"fake": 1, "real": 0}.get(row["mark"]), row["id"] != "arabic") for row in marks
    }
    assert HOSTILE in pl.read_parquet(workspace / "artifacts/splits.parquet")["id"]


def test_a_key_marks_only_what_has_been_on_the_screen(built, tmp_path, page):
    page.set_viewport_size({"width": 1000, "height": 260})
    page.goto((built / "queue/index.html").as_uri())
    page.keyboard.press("j")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.keyboard.press("f")
    expect(page.locator("#progress")).to_have_text("0 of 4 marked")
    page.reload()
    find(page, "viral")
    page.keyboard.press("f")
    assert 1 <= len(download(page, tmp_path)) < 5


def test_queues_keep_their_own_marks_and_fit_a_phone(built, tmp_path, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((built / "queue/index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".frame img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 256
    card = find(page, "viral")
    for _ in range(3):
        page.keyboard.press("m")
    card.get_by_role("button", name="Fake").click()
    assert len(download(page, tmp_path)) == 9
    page.goto((built / "other/index.html").as_uri())
    expect(page.locator("#progress")).to_have_text("0 of 4 marked")
