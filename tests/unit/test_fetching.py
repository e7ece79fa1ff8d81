"""Every request here goes to a loopback server that the test has started."""

import json
import sqlite3
import threading
import time
from contextlib import closing

import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.fetching import downloads
from eanbs.fetching.guard import is_public
from eanbs.fetching.job import fetch
from eanbs.scoring.batch import score_file
from eanbs.scoring.detector import Detector
from eanbs.sources.reader import FOR_TRAINING, Reader
from tests.clips import clip, scenes
from tests.helpers import encoded, picture, write_table
from tests.image_host import image_host

PNG = encoded(picture(0))


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(downloads, "FIRST_PAUSE_SECONDS", 0.01)


def fetched(folder, links, allowed=("127.0.0.1",), rate=1000):
    rows = [{"text": "OMG", "image": link, "author": "ann"} for link in links]
    fetch(Source(path=str(write_table(folder / "posts.csv", rows))), folder / "out", allowed, rate)
    return [json.loads(line) for line in (folder / "out/posts.jsonl").read_text().splitlines()]


def misbehave(request, attempt):
    match request.path, attempt:
        case "/throttled", 1:
            request.reply(429, Retry_After=1)
        case "/dropped", 1 | 2:
            request.drop(PNG)
        case "/moved", _:
            request.reply(302, Location="/new place")
        case "/loop", _:
            request.reply(301, Location="/loop")
        case "/to_a_file", _:
            request.reply(302, Location="file:///a.png")
        case "/long_header", _:
            request.reply(200, PNG, Content_Security_Policy="a" * 9000)
        case "/gone", _:
            request.reply(404)
        case "/down", _ if attempt <= downloads.ATTEMPTS:
            request.reply(500)
        case "/page", _:
            request.reply(200, b"<html>Log in</html>")
        case "/huge", _:
            request.reply(200, length=2**40)
        case _:
            request.reply(200, PNG)


def test_each_row_gets_its_outcome_and_a_rerun_asks_only_for_what_may_have_mended(tmp_path, trained, detector):
    outcomes = {
        "plain": "ok",
        "throttled": "ok",
        "dropped": "ok",
        "moved": "ok",
        "loop": "too_many_redirects",
        "to_a_file": "not_http",
        "long_header": "ok",
        "gone": "http_404",
        "down": "http_500",
        "page": "not_an_image",
        "huge": "too_large",
    }
    (tmp_path / "own.png").write_bytes(PNG)
    with image_host(misbehave) as host:
        links = [
            *(f"{host.url}/{name}" for name in outcomes),
            f"{host.url}/gone|{host.url}/plain",
            "own.png",
            "ftp://127.0.0.1/a",
            "",
        ]
        assert [row["outcome"] for row in fetched(tmp_path, links)] == [
            *outcomes.values(),
            "partial",
            "ok",
            "not_http",
            "no_media",
        ]
        assert (len(host.asked["/plain"]), len(host.asked["/gone"])) == (1, 1)
        first, second = host.asked["/throttled"]
        assert second - first >= 1
        before = {path: len(times) for path, times in host.asked.items()}
        rows = fetched(tmp_path, links)
        assert {path for path, times in host.asked.items() if len(times) > before[path]} == {"/down", "/page"}

    score_file(
        Source(path=str(tmp_path / "out")),
        Detector.load(trained.bundle, precision="fp32", lazy=True),
        str(tmp_path / "s.csv"),
        keep=["author"],
    )
    scores = pl.read_csv(tmp_path / "s.csv")
    assert (scores["status"] == "ok").to_list() == [row["outcome"] in ("ok", "partial") for row in rows]
    assert scores.filter(status="ok")["p_fake"].to_list() == pytest.approx([detector.predict("OMG", PNG).p_fake] * 8)


@pytest.mark.parametrize("spelling", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_however_it_is_spelt_and_after_a_redirect(tmp_path, spelling):
    with image_host(lambda request, _: request.reply(200, PNG)) as private:
        link = f"http://{spelling}:{private.server_port}/secret"
        with image_host(lambda request, _: request.reply(302, Location=link)) as allowed:
            rows = fetched(tmp_path, [link, allowed.url], allowed=[f"127.0.0.1:{allowed.server_port}"])
        assert [row["outcome"] for row in rows] == ["private_address"] * 2
        assert (len(allowed.asked), len(private.asked)) == (1, 0)


def test_only_public_addresses_count_as_public():
    """These are only classified. Nothing is sent to them."""
    private = [
        "10.1.2.3",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.9",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "fe80::1",
        "64:ff9b::a01:203",
        "2002:a01:203::",
    ]
    assert [address for address in private if is_public(address)] == []
    assert is_public("9.8.7.6")
    assert is_public("2600::1")


def test_a_slow_or_endless_body_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "FIRST_SECONDS", 1)
    monkeypatch.setattr(downloads, "MAX_BYTES", 10**5)
    monkeypatch.setattr(downloads, "ATTEMPTS", 1)

    def never_end(request, attempt):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            request.wfile.write(bytes(10**5 if request.path == "/endless" else 1))
            time.sleep(0.05)

    with image_host(never_end) as host:
        rows = fetched(tmp_path, [f"{host.url}/slow", f"{host.url}/endless"])
    assert [row["outcome"] for row in rows] == ["timeout", "too_large"]


def test_a_host_is_paced_and_a_long_pause_outlives_the_run(tmp_path):
    with image_host(
        lambda request, _: request.reply(429, Retry_After=3600) if request.path == "/stop" else request.reply(200, PNG)
    ) as host:
        began = time.time()
        fetched(tmp_path, [f"{host.url}/{number}" for number in range(11)], rate=20)
        assert max(times[0] for times in host.asked.values()) - began >= 0.5
        for link in ("stop", "later"):
            assert fetched(tmp_path, [f"{host.url}/{link}"])[0]["outcome"] == "throttled"
        assert (len(host.asked["/stop"]), "/later" in host.asked) == (1, False)


def test_a_folder_of_the_users_is_refused(tmp_path):
    write_table(tmp_path / "out/posts.jsonl", [{"mine": 1}])
    with pytest.raises(EanbsError, match="not empty"):
        fetched(tmp_path, [""])


def test_a_link_is_sent_as_it_was_written(tmp_path):
    signed = "/a%26b%2Fc%7e.png?who=ann%40example%2F1&sum=a%2Bb%3D"

    def only_as_signed(request, attempt):
        if request.path == "/moved":
            return request.reply(302, Location=signed)
        return request.reply(200, PNG) if request.path in (signed, "/caf%C3%A9%20noir") else request.reply(403)

    with image_host(only_as_signed) as host:
        paths = [signed, "/moved", signed.replace("&", "&amp;"), "/café noir"]
        assert [row["outcome"] for row in fetched(tmp_path, [host.url + path for path in paths])] == ["ok"] * 4


def test_a_rerun_mends_half_a_picture_and_a_maintenance_page(tmp_path):
    jpeg = encoded(picture(0), "JPEG")
    at_first = {"/half": jpeg[: len(jpeg) // 2], "/page": b"<html>Back soon</html>"}
    with image_host(
        lambda request, attempt: request.reply(200, jpeg if attempt > 1 else at_first[request.path])
    ) as host:
        links = [host.url + path for path in at_first]
        assert [row["outcome"] for row in fetched(tmp_path, links)] == ["broken_image", "not_an_image"]
        assert not list((tmp_path / "out/images").iterdir())
        rows = fetched(tmp_path, links)
        assert [row["outcome"] for row in rows] == ["ok", "ok"]

        # Release 0.3.0 would have stored the half.
        (tmp_path / "out" / rows[0]["image"][0]).write_bytes(at_first["/half"])
        with closing(sqlite3.connect(tmp_path / "out/.progress.sqlite")) as db:
            db.execute("PRAGMA user_version = 0")
        assert (tmp_path / "out" / fetched(tmp_path, links)[0]["image"][0]).read_bytes() == jpeg
        assert len(host.asked["/page"]) == 2


def test_a_host_that_hangs_holds_up_no_other(tmp_path):
    others_are_done = threading.Event()

    def answer_and_count(request, attempt):
        request.reply(200, PNG)
        if len(request.server.asked) == 60:
            others_are_done.set()

    def hang(request, attempt):
        request.reply(200, PNG) if others_are_done.wait(12) else request.reply(404)

    with image_host(hang) as slow, image_host(answer_and_count) as healthy:
        rows = fetched(tmp_path, [f"{host.url}/{number}" for host in (slow, healthy) for number in range(60)])
    assert {row["outcome"] for row in rows} == {"ok"}


def test_every_column_comes_back(tmp_path):
    row = {"id": "1e18", "id_str": "7", "text": "Cut", "full_text": "Whole", "outcome": "won", "image_url": ""}
    row |= {"date": "2030-01-02", "shares": "5", "views": "900", "url": "here", "": "0", "Label": "fake"}
    fetch(Source(path=str(write_table(tmp_path / "a.csv", [row]))), tmp_path / "out", (), 1)
    written = json.loads((tmp_path / "out/posts.jsonl").read_text())
    renamed = {"id": "input_id", "text": "input_text", "outcome": "input_outcome", "": "unnamed", "Label": "label"}
    assert {name: written[renamed.get(name, name)] for name in row} == row
    assert [written[name] for name in ("id", "text", "reach", "outcome")] == ["7", "Whole", "5", "no_media"]
    (again,) = Reader(Source(path=str(tmp_path / "out")), tmp_path, FOR_TRAINING)
    assert (again.id, again.text, again.cells["label"]) == ("7", "Whole", "fake")


def test_links_that_hang_shut_out_no_other_link_of_their_host(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "FIRST_SECONDS", 1)
    over = threading.Event()
    with image_host(lambda request, _: over.wait(30) if request.path[-1] == "0" else request.reply(200, PNG)) as host:
        rows = fetched(tmp_path, [f"{host.url}/{number}" for number in range(80)])
        over.set()
    assert [row["outcome"] for row in rows] == (["timeout"] + ["ok"] * 9) * 8


def test_half_a_video_or_an_animation_is_broken(tmp_path):
    gif = encoded(picture(0), "GIF", save_all=True, append_images=[picture(seed) for seed in range(1, 5)])
    files = [gif, clip(scenes(1, 2, 3, 4, 5, 6), "matroska")]
    files = {f"/{n}": content for n, content in enumerate(files + [each[: len(each) // 2] for each in files])}
    with image_host(lambda request, _: request.reply(200, files[request.path])) as host:
        rows = fetched(tmp_path, [host.url + path for path in files])
    assert [row["outcome"] for row in rows] == ["ok", "ok", "broken_image", "broken_image"]
