"""The manual's walk, command by command, and a name that is forgotten by all that has held it."""

import json
import os
import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from eanbs.config import Params
from eanbs.desk.storage.marks_table import MarksTable
from tests import desks, screenshots
from tests.helpers import encoded, picture, text_posts, write_table
from tests.image_host import image_host
from tests.searching import files_with
from tests.system import servers
from tests.system.commands import ROOT, dvc, eanbs, init, set_params, stages_run, stale
from tests.system.reviewers import InChromium

HOAX = "The city will cut the water for three days from Friday and the tankers will not come"
NAME = "Quillfeather"


def write_export(path, id, text, url):
    post = {"id": id, "text": text, "edit_history_tweet_ids": [id], "attachments": {"media_keys": ["3_1"]}}
    path.write_text(json.dumps({"data": [post], "includes": {"media": [{"media_key": "3_1", "url": url}]}}))


def test_the_walk_from_an_export_to_findings(page, tmp_path):
    blocks = iter(re.findall("```sh\n(.*?)```", (ROOT / "docs/walk.md").read_text(), re.DOTALL))

    def follow():
        commands = [shlex.split(line)[1:] for line in next(blocks).splitlines()]
        return [eanbs(*each, *["--allow-host", "127.0.0.1"] * (each[0] == "fetch"), cwd=tmp_path) for each in commands]

    write_table(tmp_path / "checks.csv", [{"claim": "Green tea cures colds."}])
    with image_host(lambda request, _: request.reply(200, encoded(picture(len(request.path))))) as host:
        write_export(tmp_path / "monday.jsonl", "101", HOAX, f"{host.url}/a")
        write_export(
            tmp_path / "tuesday.jsonl",
            "102",
            "No water for three days, the city cuts it on Friday, and no tankers",
            f"{host.url}/bb",
        )
        follow()
        follow()
        assert next(blocks) == "eanbs desk desk\n"
        with servers.desk(tmp_path / "desk") as (address, _):
            ana = InChromium(page).arrive(address, "Ana")
            ana.type("nThe utility denies it\n")
            ana.mark("f", "Saved: 1 post")
            ana.click("[data-view=findings]")
            with page.expect_download() as download:
                ana.click("#json")
            download.value.save_as(tmp_path / "findings.json")
            follow()
            assert "2 posts" in follow()[-1]
            ana.sees("[data-view=todo]", "1")
            ana.click("[data-view=todo]")
            ana.sees(".evidence", "The utility denies it")
            ana.sees(".evidence h3", "Your team's finding")
    assert next(blocks, None) is None


@pytest.mark.parametrize("is_shared", [False, True], ids=["own cache", "shared cache"])
def test_a_remote_loses_a_forgotten_post_and_another_workspace_keeps_its_own(tmp_path, networks, is_shared):
    folders = []
    for name in (NAME, "Bystander")[: 1 + is_shared]:
        rows = [*text_posts(40), {"id": "the-one", "text": f"Marta {name} opened the dam", "label": "fake"}]
        folders.append(
            folder := init(tmp_path / f"{name[0]} [1]", write_table(tmp_path / f"{name[0]}.csv", rows), networks)
        )
        dvc(folder, "cache", "dir", tmp_path / "shared" if is_shared else ".dvc/cache")
        eanbs("run", folder, "--until", "split")
    work, remote = folders[0], tmp_path / "remote"
    dvc(work, "remote", "add", "-d", "store", remote)
    dvc(work, "push")
    set_params(work, {"dedupe.max_per_image": 5, "split.seed": 1})
    eanbs("run", work, "--until", "split")
    places = [work, remote, tmp_path / "shared"]
    theirs = files_with("Bystander", places)
    assert files_with(NAME, [remote])

    eanbs("forget", work, "--id", "the-one")
    assert (files_with(NAME, [work, tmp_path / "shared"]), files_with("Bystander", places)) == ([], theirs)
    assert files_with("the-one", [work / "artifacts", work / ".dvc"]) == []
    dvc(work, "gc", "--workspace", "--cloud", "--force")
    assert files_with(NAME, places) == []


def test_plain_dvc_takes_new_marks_and_a_forgotten_name_is_nowhere(workspace, tmp_path):
    (tmp_path / "new").mkdir()
    screenshots.tweet(f"Marta {NAME} took the sandbags from the school").save(shot := tmp_path / "new/shot.png")
    posts = [
        ("text", f"OMG {NAME} opened the dam!", ""),
        ("shot", "Look at this", "shot.png"),
        ("kept", "A calm day", ""),
    ]
    table = write_table(tmp_path / "new/posts.csv", [dict(zip(("id", "text", "image"), a, strict=True)) for a in posts])
    board = desks.add(table, desk := tmp_path / "desk", workspace / "bundle")
    sources = Params.load(workspace / "params.yaml").model_dump()["sources"]
    set_params(workspace, {"nightly.min_groups": 5})
    eanbs("release", workspace)
    set_params(workspace, {"sources": [*sources, {"path": str(desk)}]})
    eanbs("run", workspace, "--until", "ingest")

    desks.mark(board, "Ana", "fake", "text", "shot", note=f"{NAME} denies it")
    desks.mark(board, "Ana", "real", "kept")
    MarksTable(board.desk, board.db).update()
    assert stages_run(dvc(workspace, "repro", "ingest")) == ["marks", "ingest"]
    assert pl.read_parquet(workspace / "artifacts/rows.parquet")["id"].to_list()[-3:] == ["text", "shot", "kept"]
    eanbs("release", workspace)
    places = [workspace / "artifacts", workspace / "releases", workspace / ".dvc/cache", desk]
    assert all(files_with(NAME, [place]) for place in places)

    assert "cannot reach" in eanbs("forget", workspace, desk, "--id", "text", "--id", "shot")
    places = [workspace, desk, Path(os.environ["EANBS_CACHE"])]
    assert files_with(NAME, places) == files_with(shot.read_bytes(), places) == []
    assert "Stale:        ingest" in eanbs("status", workspace)
    eanbs("rollback", workspace)
    assert "still holds 2 forgotten" in eanbs(
        "review", table, "--model", workspace / "releases/current", "--seen", workspace, "--out", desk
    )
    assert "Next: eanbs score" in eanbs("run", workspace)
    assert (stale(workspace), files_with(NAME, places), desks.labels(board)) == ([], [], {"kept": "real"})
    assert "kept" in pl.read_parquet(workspace / "artifacts/splits.parquet")["id"]
