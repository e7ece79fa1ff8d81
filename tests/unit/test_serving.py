import asyncio
import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from fastapi.testclient import TestClient

from eanbs import EanbsError
from eanbs.serving import admission, app
from eanbs.serving.app import create_app
from eanbs.serving.batcher import MAX_BATCH, MAX_QUEUED, Batcher, QueueFull
from eanbs.serving.model import LiveModel
from eanbs.serving.routes import MAX_BODY
from tests.helpers import encoded, picture

TOKEN = "0123456789abcdef"


@pytest.fixture
def live(trained, detector):
    return LiveModel(trained.bundle, lambda folder: detector)


@pytest.fixture
def client(live):
    with TestClient(create_app(live, None)) as client:
        yield client


def test_a_request_gets_the_detectors_score(client, detector):
    image = encoded(picture(0))
    answer = client.post("/score", data={"text": "地震 OMG", "id": "007"}, files={"image": ("a.png", image)})
    assert answer.json() == {"id": "007", **asdict(detector.predict("地震 OMG", image))}
    assert client.get("/model").json()["model"] == answer.json()["model"] == detector.model
    metrics = client.get("/metrics").text
    assert 'status="ok"' in metrics
    assert f'eanbs_p_fake_sum{{model="{detector.model}"}} {answer.json()["p_fake"]}' in metrics
    assert f"eanbs_unfamiliar_share {float(not answer.json()['familiar'])}" in metrics


def test_the_server_names_the_words_that_raise_a_score(client, detector):
    text = "SHOCKING! floodwater unleashed sharks on the bridge"
    assert client.post("/explain", data={"text": text}).json()["words"] == detector.explain(text) != []


def test_unescaped_text_in_a_plain_form_is_utf8(client, detector):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    answer = client.post("/score", content="text=地震+%E5%9C%B0&id=é".encode(), headers=headers)
    assert answer.json() == {"id": "é", **asdict(detector.predict("地震 地"))}


def test_several_posts_come_back_in_order_each_with_its_status(client):
    image = base64.b64encode(encoded(picture(0))).decode()
    posts = [
        {"id": 1, "text": "a", "image": image},
        {"text": "a"},
        {"image": image},
        {},
        {"text": "a", "image": "AAAA"},
    ]
    answers = client.post("/score/batch", json={"posts": posts}).json()
    assert [each["status"] for each in answers] == ["ok", "no_image", "no_text", "unscorable", "bad_image"]
    assert answers[0]["id"] == "1"


def test_a_named_path_is_never_read(client, tmp_path):
    picture(0).save(path := tmp_path / "a.png")
    assert client.post("/score", data={"text": "a", "image": str(path)}).status_code == 422
    assert client.post("/score/batch", json={"posts": [{"image": str(path)}]}).status_code == 422
    answer = client.post("/score", data={"text": "a"}, files={"image": (str(path), b"")})
    assert answer.json()["status"] == "bad_image"


@pytest.mark.parametrize(
    ("route", "request_", "code"),
    [
        ("/score", {"json": {"text": "a"}}, 422),
        ("/score", {"data": {"txet": "a"}}, 422),
        ("/score", {"data": {"text": ["a", "b"]}}, 422),
        ("/score", {"files": {"image": ("a", bytes(MAX_BODY))}}, 413),
        ("/score/batch", {"json": {"posts": [{}] * (MAX_BATCH + 1)}}, 422),
        ("/score/batch", {"json": {"posts": [{"img": "AAAA"}]}}, 422),
        (
            "/score/batch",
            {"content": b'{"posts": [{"id": "\\ud800"}]}', "headers": {"content-type": "application/json"}},
            422,
        ),
    ],
)
def test_a_bad_request_is_refused(client, route, request_, code):
    assert client.post(route, **request_).status_code == code


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses():
    batches, release = [], threading.Event()

    def score(posts):
        batches.append(len(posts))
        release.wait(30)
        return posts

    async def scenario():
        batcher = Batcher(score)
        worker = asyncio.create_task(batcher.run())
        answers = [asyncio.create_task(batcher.submit([-1]))]
        while not batches:
            await asyncio.sleep(0.01)
        answers += [asyncio.create_task(batcher.submit([number])) for number in range(MAX_QUEUED)]
        await asyncio.sleep(0)
        with pytest.raises(QueueFull):
            await batcher.submit([0])
        release.set()
        assert await asyncio.gather(*answers) == [[number] for number in range(-1, MAX_QUEUED)]
        worker.cancel()

    asyncio.run(scenario())
    assert batches == [1, *[MAX_BATCH] * (MAX_QUEUED // MAX_BATCH)]


def test_a_busy_server_says_so_at_once(client, detector, monkeypatch):
    monkeypatch.setattr(admission, "MAX_REQUESTS", 1)
    running, release, predict = threading.Event(), threading.Event(), detector.score_posts
    monkeypatch.setattr(detector, "score_posts", lambda posts: (running.set(), release.wait(30), predict(posts))[2])
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/score", data={"text": "a"})
        running.wait(30)
        second = client.post("/score", data={"text": "b"})
        assert (second.status_code, second.headers["retry-after"]) == (503, "1")
        assert [client.get(path).status_code for path in ("/ready", "/health")] == [503, 200]
        release.set()
        assert first.result().status_code == 200


def test_a_token_guards_all_but_the_probes(live):
    with TestClient(create_app(live, TOKEN)) as client:
        paths = ("/health", "/ready", "/model", "/metrics", "/openapi.json")
        assert [client.get(path).status_code for path in paths] == [200, 200, 401, 401, 401]
        for token, code in ((TOKEN, 200), ("wrong", 401)):
            assert (
                client.post("/score", data={"text": "a"}, headers={"Authorization": f"Bearer {token}"}).status_code
                == code
            )


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", ""), ("", ""), ("::", " "), ("0.0.0.0", "short")])
def test_another_address_than_loopback_needs_a_token(host, token, monkeypatch, tmp_path):
    monkeypatch.setenv("EANBS_TOKEN", token)
    with pytest.raises(EanbsError, match="EANBS_TOKEN"):
        app.serve(tmp_path, lambda folder: pytest.fail("It went on to load the model."), host, 0)


def test_a_release_that_does_not_load_leaves_the_old_one_answering(trained, detector, tmp_path):
    (link := tmp_path / "current").symlink_to(trained.bundle)
    live = LiveModel(link, lambda folder: detector if folder == trained.bundle else type(detector).load(folder))
    with TestClient(create_app(live, None)) as client:
        link.unlink()
        link.symlink_to(tmp_path)
        for _ in range(300):
            time.sleep(0.1 * (not live.stale))
        assert "eanbs_model_stale 1.0" in client.get("/metrics").text
        assert client.post("/score", data={"text": "a"}).json()["model"] == detector.model
