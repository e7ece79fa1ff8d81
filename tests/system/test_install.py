"""The installed package, outside the checkout, with the demo's real weights."""

import json
import os
import re
import shutil
import sys

import polars as pl
import pytest

from eanbs.model.towers import find_towers
from eanbs.model.weights import find_weights
from eanbs_orchestration.workspaces import demo_params
from tests.system.commands import BIN, ROOT, git, run, stages_run

UV = os.environ.get("UV") or "uv"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's files."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    git(folder, "commit", "-qm", "Test")
    return folder


def install(folder, requirement, *options):
    """At the locked versions, which uv has in its cache."""
    locked = folder.with_suffix(".txt")
    run(UV, "export", "-q", "--frozen", "--all-extras", "--no-hashes", "--no-emit-project", "-o", locked, cwd=ROOT)
    run(UV, "venv", "--allow-existing", "--python", sys.executable, folder, cwd=folder.parent)
    run(UV, "pip", "install", "--python", folder, "-c", locked, requirement, *options, cwd=folder.parent)
    return folder / "bin"


def test_the_demo_runs_from_a_wheel_without_the_network(clone, tmp_path):
    params = demo_params()
    find_towers(params, tmp_path, {})
    find_weights(params.dedupe.encoder, tmp_path, "dedupe.encoder")
    run(UV, "build", "--wheel", "-o", tmp_path, cwd=clone)
    (wheel,) = tmp_path.glob("*.whl")
    full = install(tmp_path / "full", f"{wheel}[pipeline]")

    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg,execve",
        "-o",
        "calls",
    ]
    environment = {
        key: value for key, value in os.environ.items() if not re.search("TELEMETRY|ANALYTICS|BYTECODE", key)
    }
    assert "synthetic" in run(*trace, full / "eanbs", "demo", cwd=tmp_path, env=environment)
    calls = (tmp_path / "calls").read_text()
    assert '"stage", "export"' in calls
    assert set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)) <= {"127.0.0.1", "::1"}
    assert json.loads((tmp_path / "demo/reports/metrics.json").read_text())["auc"] > 0.8

    # The same code from git is no upgrade, and other code is.
    install(tmp_path / "full", f"eanbs[pipeline] @ git+file://{clone}", "--reinstall-package", "eanbs")
    assert stages_run(run(full / "eanbs", "demo", cwd=tmp_path, env=environment)) == []
    changed = tmp_path / "demo/.eanbs/eanbs/training/loop.py"
    changed.unlink()  # It may be a link into uv's cache.
    changed.write_text("")
    assert "train" in json.loads(run(full / "dvc", "status", "--json", cwd=tmp_path / "demo"))

    base = install(tmp_path / "base", wheel)
    assert "No module named 'torch'" in run(base / "python", "-c", "import torch", succeeds=False)
    run(
        base / "eanbs",
        "score",
        "demo/data/demo/new_posts.csv",
        "--model",
        "demo/bundle",
        "--out",
        "s.csv",
        cwd=tmp_path,
    )
    assert pl.read_csv(tmp_path / "s.csv").equals(pl.read_csv(tmp_path / "demo/scores.csv"))
    run(
        base / "eanbs",
        "review",
        "demo/data/demo/new_posts.csv",
        "--model",
        "demo/bundle",
        "--out",
        "q",
        "--seen",
        "demo",
        cwd=tmp_path,
    )
    assert (tmp_path / "q/index.html").exists()
    assert "[pipeline]" in run(base / "eanbs", "run", succeeds=False)


def test_the_root_of_a_clone_is_a_workspace_for_dvc_and_dagster(clone):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert stages_run(run("dvc", "repro", "ingest", cwd=clone, env=environment)) == ["generate", "ingest"]
    run(
        "dagster",
        "asset",
        "materialize",
        "-m",
        "eanbs_orchestration.definitions",
        "--select",
        "+quality",
        cwd=clone,
        env=environment,
    )
    assert json.loads(run("dvc", "status", "--json", "quality", cwd=clone, env=environment)) == {}
    assert run("git", "status", "--short", cwd=clone) == "?? dvc.lock\n"
