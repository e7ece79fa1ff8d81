import os
import random
import re
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from eanbs.jobs.running import CHUNK
from tests.helpers import text_posts, write_table
from tests.system.commands import BIN, background, eanbs, free_port, init, wait_for


@pytest.fixture(scope="module")
def job(tmp_path_factory, finished, posts):
    """A job's arguments but for the output, and the unbroken run's file."""
    folder = tmp_path_factory.mktemp("job")
    images = sorted(path.name for path in (posts.parent / "images").iterdir())
    rows = [row | {"image": images[n % len(images)] if n % 3 else ""} for n, row in enumerate(text_posts(7 * CHUNK))]
    table = write_table(folder / "posts.csv", rows)
    arguments = ["score", table, "--images", posts.parent / "images", "--model", finished / "bundle", "--out"]
    eanbs(*arguments, folder / "unbroken.parquet")
    return arguments, (folder / "unbroken.parquet").read_bytes()


def parts(out):
    return len([path for path in out.with_name(f"{out.name}.parts").glob("*.part") if len(path.stem) == 32])


def test_kills_at_random_moments_change_nothing_and_lose_no_finished_chunk(job, tmp_path):
    (arguments, unbroken), out, rng = job, tmp_path / "scores.parquet", random.Random(0)
    for goal in (1, 2, 4):
        with background(BIN / "eanbs", *arguments, out, log=tmp_path / "log"):
            wait_for(lambda goal=goal: parts(out) >= goal)
            time.sleep(rng.uniform(0, 0.2))
        assert not out.exists()
    finished = parts(out)
    assert f"Resumed: {finished * CHUNK:,} posts" in eanbs(*arguments, out)
    assert out.read_bytes() == unbroken


@pytest.fixture
def losing_a_worker(tmp_path):
    """Runs a command on a cluster of two workers, and kills one of them once a condition holds."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(name, *command):
            return stack.enter_context(background(*command, log=tmp_path / name))

        def run(arguments, is_under_way):
            client = start("client", BIN / "eanbs", *arguments, "--scheduler", address)
            wait_for(lambda: is_under_way(workers[0].pid) or client.poll() is not None)
            assert client.poll() is None, (tmp_path / "client").read_text()
            os.kill(workers[0].pid, signal.SIGKILL)
            assert client.wait(240) == 0, (tmp_path / "client").read_text()

        start("scheduler", BIN / "dask", "scheduler", "--port", port, *local)
        workers = [start(name, BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *local) for name in "ab"]
        wait_for(lambda: len(re.findall("Register worker", (tmp_path / "scheduler").read_text())) == 2, pause=0.1)
        yield run


def test_killing_one_of_two_dask_workers_changes_no_score(job, losing_a_worker, tmp_path):
    (arguments, unbroken), out = job, tmp_path / "scores.parquet"
    losing_a_worker([*arguments, out], lambda worker: parts(out) >= 1)
    assert out.read_bytes() == unbroken


def test_the_pipeline_encodes_on_a_cluster_that_loses_a_worker(
    losing_a_worker, posts, networks, finished, tmp_path, monkeypatch
):
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path / "cache"))
    work = init(tmp_path / "work", posts, networks)
    # A worker loads onnxruntime only for a task.
    losing_a_worker(
        ["run", work, "--until", "features"], lambda pid: "onnxruntime" in Path(f"/proc/{pid}/maps").read_text()
    )
    assert (work / "artifacts/splits.parquet").read_bytes() == (finished / "artifacts/splits.parquet").read_bytes()
    for path in finished.glob("artifacts/features/*.npy"):
        np.testing.assert_allclose(np.load(work / path.relative_to(finished)), np.load(path), atol=0.03)
