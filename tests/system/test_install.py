"""The installed package, outside the checkout, with the demo's real weights."""

import gzip
import io
import json
import os
import re
import shutil
import sys

import httpx2
import pillow_heif
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from eanbs.encoders.pretrained import find_copy_encoder, find_encoders
from eanbs_orchestration.creation import demo_params
from tests import screenshots
from tests.desks import all_cards
from tests.helpers import picture, write_table
from tests.image_host import image_host
from tests.system import servers
from tests.system.commands import BIN, ROOT, eanbs, git, run, stages_run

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
    run(UV, "venv", "--allow-existing", "--python", sys.executable, folder, cwd=folder.parent)
    run(UV, "pip", "install", "--python", folder, requirement, *options, cwd=folder.parent)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(UV, "build", "--wheel", "-o", folder, cwd=clone)
    return next(folder.glob("*.whl"))


def test_the_demo_runs_from_a_wheel_without_the_network(clone, wheel, tmp_path):
    find_encoders(demo_params(), tmp_path)
    find_copy_encoder(demo_params(), tmp_path)
    # The pipeline takes the locked versions, since uv has those gigabytes in its cache.
    locked = tmp_path / "locked.txt"
    run(UV, "export", "-q", "--frozen", "--all-extras", "--no-hashes", "--no-emit-project", "-o", locked, cwd=ROOT)
    full = install(tmp_path / "full", f"{wheel}[pipeline]", "-c", locked)

    trace = "strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg,execve -o calls"
    environment = {
        key: value for key, value in os.environ.items() if not re.search("TELEMETRY|ANALYTICS|BYTECODE", key)
    }
    assert "synthetic" in run(*trace.split(), full / "eanbs", "demo", cwd=tmp_path, env=environment)
    calls = (tmp_path / "calls").read_text()
    assert '"stage", "export"' in calls
    assert set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)) <= {"127.0.0.1", "::1"}
    assert json.loads((tmp_path / "demo/reports/metrics.json").read_text())["auc"] > 0.8

    # The same code from git is no upgrade, and other code is.
    install(tmp_path / "full", f"eanbs[pipeline] @ git+file://{clone}", "-c", locked, "--reinstall-package", "eanbs")
    assert stages_run(run(full / "eanbs", "demo", cwd=tmp_path, env=environment)) == []
    changed = tmp_path / "demo/.eanbs/eanbs/training/loop.py"
    changed.unlink()  # It may be a link into uv's cache.
    changed.write_text("")
    assert "train" in json.loads(run(full / "dvc", "status", "--json", cwd=tmp_path / "demo"))


@pytest.mark.parametrize("versions", ["highest", "lowest-direct"])
def test_a_plain_install_with_no_lock_scores_serves_reviews_and_matches(
    wheel, versions, finished, index, posts, tmp_path
):
    plain = install(tmp_path / "plain", wheel, "--resolution", versions)
    assert "No module named 'torch'" in run(plain / "python", "-c", "import torch", succeeds=False)
    assert "[pipeline]" in run(plain / "eanbs", "run", succeeds=False)

    job = [posts, "--model", finished / "bundle", "--out"]
    eanbs("score", *job, tmp_path / "locked.parquet")
    run(plain / "eanbs", "score", *job, tmp_path / "plain.parquet")
    expected = pl.read_parquet(tmp_path / "locked.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "plain.parquet"), expected, abs_tol=1e-3)

    pillow_heif.from_pillow(picture(0)).save(heic := io.BytesIO())
    with image_host(lambda request, _: request.reply(200, heic.getvalue())) as host:
        (linked := tmp_path / "linked.json.gz").write_bytes(
            gzip.compress(json.dumps([{"text": "ＯＭＧ", "image": host.url}]).encode())
        )
        run(plain / "eanbs", "fetch", linked, "--out", tmp_path / "fetched", "--allow-host", "127.0.0.1")
    assert '".[media]"' in run(plain / "eanbs", "score", tmp_path / "fetched", *job[1:], tmp_path / "heic.csv")

    run(plain / "eanbs", "review", *job, tmp_path / "desk", "--seen", finished)
    assert all_cards(tmp_path / "desk")[0]["lines"][0]["sightings"]
    with servers.desk(tmp_path / "desk", programs=plain) as (address, _):
        assert "desk.js" in httpx2.get(address).text

    screenshots.tweet("BREAKING: sharks swim down the motorway after the storm").save(tmp_path / "shot.png")
    shot = write_table(tmp_path / "shot.csv", [{"text": "Look", "image": "shot.png"}])
    match = [plain / "eanbs", "match", shot, "--index", index, "--out", tmp_path / "matches.csv"]
    run("strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect", "-o", tmp_path / "calls", *match)
    assert pl.read_csv(tmp_path / "matches.csv").filter("same_claim")["fact_check"].to_list() == ["shark"]
    assert "AF_INET" not in (tmp_path / "calls").read_text()

    first = pl.read_csv(posts).row(0, named=True)
    with servers.scorer(finished / "bundle", tmp_path / "log", programs=plain) as (address, _):
        files = {"image": (posts.parent / first["image"]).read_bytes()}
        answer = httpx2.post(f"{address}/score", data={"text": first["text"]}, files=files).json()
    assert answer["p_fake"] == pytest.approx(expected["p_fake"][0], abs=1e-3)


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
