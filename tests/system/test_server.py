import base64
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil

from eanbs.operations.releases import Releases
from eanbs.workspace import Workspace
from tests.helpers import encoded, picture
from tests.system import servers
from tests.system.commands import BIN, eanbs, run, wait_for


def test_schemathesis_finds_no_server_error(finished, tmp_path):
    with servers.scorer(finished / "bundle", tmp_path / "log") as (address, process):
        assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        assert httpx2.get(f"{address}/model", headers={"Host": "example.com"}).status_code == 400
        checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
        run(BIN / "schemathesis", "run", f"{address}/openapi.json", "-c", checks, "-n", 60, "--seed", 0, cwd=tmp_path)
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_a_half_sent_header_is_hung_up_on(finished, tmp_path):
    with servers.scorer(finished / "bundle", tmp_path / "log") as (address, _):
        fresh, used = (socket.create_connection(("127.0.0.1", httpx2.URL(address).port), timeout=50) for _ in range(2))
        with fresh, used:
            used.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            answer = b""
            while b"}" not in answer:
                answer += used.recv(1000)
            for connection in (fresh, used):
                connection.sendall(b"POST /score HTTP/1.1\r\nHost: loc")
            assert (fresh.recv(1), used.recv(1)) == (b"", b"")


def test_a_switch_and_a_shutdown_under_load_fail_no_request(workspace, tmp_path):
    releases = Releases(Workspace(workspace))
    for _ in range(2):
        with releases.candidate() as candidate:
            releases.publish(candidate, releases.current(), {})
        with (workspace / "bundle/manifest.json").open("a") as file:
            file.write(" ")  # Another id.
    shutil.rmtree(workspace / "bundle")
    old, new = (each.name[5:] for each in releases.all())
    answers, stop = [], threading.Event()

    def ask(address, number):
        with httpx2.Client(timeout=60) as client:
            while not stop.is_set():
                files = {"image": ("a.png", encoded(picture(number)))}
                answers.append(client.post(f"{address}/score", data={"text": f"OMG {len(answers)}"}, files=files))

    with servers.scorer(releases.link, tmp_path / "log") as (address, process), ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(ask, address, number) for number in range(8)]
        try:
            wait_for(lambda: len(answers) > 20)
            eanbs("rollback", workspace)
            wait_for(lambda: answers[-1].json().get("model") == old)
        finally:
            stop.set()
        assert not any(client.exception() for client in clients)
        assert {(each.status_code, each.json()["model"]) for each in answers} == {(200, old), (200, new)}

        images = [base64.b64encode(encoded(picture(number))).decode() for number in range(192)]
        bodies = [{"posts": [{"image": image} for image in images[start::3]]} for start in range(3)]
        accepted = [pool.submit(httpx2.post, f"{address}/score/batch", json=body, timeout=60) for body in bodies]
        wait_for(lambda: "eanbs_queued_posts 128" in httpx2.get(f"{address}/metrics").text or accepted[0].done())
        process.send_signal(signal.SIGTERM)
        assert [len(each.result().json()) for each in accepted] == [64] * 3
        assert process.wait(60) == 0
