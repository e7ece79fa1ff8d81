"""Each long command is killed, has its input edited and meets a full disk, at seeded moments.

After all of that, a rerun must give the result of a clean run, and the user's own files must be as they were.
"""

import json
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pytest

from eanbs.operations.releases import Releases
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc.dvc_file import locked_outputs
from tests.desks import all_cards
from tests.system.commands import BIN, background, eanbs, init, set_params, stale

MISHAPS = ("kill", "edit", "kill", "full disk", "terminate")


@dataclass
class Accidents:
    """Runs one command under one mishap after another."""

    folder: Path
    table: Path
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    def __post_init__(self):
        self.original = self.table.read_bytes()
        self.users_files = self.read_users_files()

    def read_users_files(self):
        files = (*self.table.parent.rglob("*"), *self.folder.rglob("mine.*"))
        return {path: path.read_bytes() for path in files if path.is_file()}

    def strike(self, command, seconds, mishaps=MISHAPS):
        """A mishap comes up to `seconds` after the command's start."""
        log = self.folder / "log"
        for mishap in mishaps:
            limit = int(10 ** self.rng.uniform(2.5, 5.5)) if mishap == "full disk" else resource.RLIM_INFINITY

            def limit_files(limit=limit):
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

            with background(BIN / "eanbs", *command, log=log, preexec_fn=limit_files) as process:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self.rng.uniform(0.2, 1) * seconds)
                if mishap == "terminate":
                    process.send_signal(signal.SIGTERM)
                    process.wait(120)
                elif mishap == "edit":
                    self.table.write_bytes(self.original.replace(b"SHOCKING", b"Quite so"))
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(seconds)
                    self.table.write_bytes(self.original)
            # A signal may come while Python starts, before any handler of ours.
            assert mishap == "terminate" or "Traceback" not in log.read_text(), log.read_text()[-3000:]
        eanbs(*command)
        assert self.read_users_files() == self.users_files


@pytest.fixture
def accidents(posts, tmp_path):
    return lambda: Accidents(tmp_path, tmp_path / "data" / posts.name)


@pytest.fixture(autouse=True)
def table(posts, tmp_path):
    return shutil.copytree(posts.parent, tmp_path / "data") / posts.name


RESULTS = {
    "score": lambda out: out.read_bytes(),
    "review": lambda out: all_cards(out),
    "evaluate": lambda out: (out / "metrics.json").read_bytes(),
}


@pytest.mark.parametrize(("name", "rounds"), [("score", 3), ("review", 2), ("evaluate", 1)])
def test_a_job_on_a_bundle(name, rounds, accidents, table, finished, tmp_path):
    command = [name, table, "--model", finished / "bundle", "--out"]
    began = time.monotonic()
    eanbs(*command, tmp_path / "clean.csv")
    seconds = time.monotonic() - began
    (tmp_path / "mine.csv").write_text("text\nmine\n")
    # A desk keeps the posts of an edited table as well, as it should.
    mishaps = [each for each in MISHAPS if name != "review" or each != "edit"] * rounds
    accidents().strike([*command, tmp_path / "out.csv"], seconds, mishaps)
    assert RESULTS[name](tmp_path / "out.csv") == RESULTS[name](tmp_path / "clean.csv")


def test_run_release_and_compare(accidents, table, networks, finished, tmp_path):
    work = init(tmp_path / "work", table, networks)
    (work / "reports").mkdir()
    (work / "reports/mine.html").write_text("mine")
    accidents = accidents()
    accidents.strike(["run", work], seconds=15, mishaps=MISHAPS * 2)
    hashes, clean = (locked_outputs(Workspace(each)) for each in (work, finished))
    del hashes["reports/report.html"], clean["reports/report.html"]  # It says when it was written.
    assert hashes == clean

    set_params(work, {"nightly.min_groups": 5})
    accidents.strike(["release", work], seconds=8)
    model = json.loads((work / "releases/current/manifest.json").read_text())
    assert model == json.loads((finished / "bundle/manifest.json").read_text())
    assert Releases(Workspace(work)).current().name[5:] in (work / "releases/history").read_text()

    command = ["compare", work, "--model", "eann", "--model", "textual"]
    accidents.strike(command, seconds=12)
    results = pl.read_csv(work / "reports/compare/results.csv")
    shutil.rmtree(work / "artifacts/compare")
    eanbs(*command)
    assert pl.read_csv(work / "reports/compare/results.csv").equals(results)
    assert stale(work) == []
