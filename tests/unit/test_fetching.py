"""Every request here goes to a loopback server that the test has started."""

import json
import time

import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.fetching import downloads
from eanbs.fetching.guard import is_public
from eanbs.fetching.job import fetch
from eanbs.scoring.batch import score_file
from eanbs.scoring.scorer import Scorer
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
        assert {path for path, times in host.asked.items() if len(times) > before[path]} == {"/down"}

    score_file(
        Source(path=str(tmp_path / "out")),
        Scorer.of(trained.bundle, precision="fp32"),
        str(tmp_path / "s.csv"),
        keep=["author"],
    )
    scores = pl.read_csv(tmp_path / "s.csv")
    assert (scores["status"] == "ok").to_list() == [row["outcome"] in ("ok", "partial") for row in rows]
    assert scores.filter(status="ok")["p_fake"].to_list() == pytest.approx([detector.predict("OMG", PNG).p_fake] * 7)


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
    monkeypatch.setattr(downloads, "MAX_SECONDS", 1)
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
