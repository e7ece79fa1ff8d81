"""A released workspace, with its release and its marks, under today's code."""

import json

import polars as pl
import pytest
import yaml

from tests.released.stored import FORMATS, assert_pinned, unpack
from tests.system.commands import eanbs, set_params, stale


@pytest.mark.parametrize("name", FORMATS)
def test_one_run_upgrades_a_workspace_whose_marks_train_and_whose_release_comes_back(name, tmp_path):
    work = unpack(name, tmp_path) / "work"
    first_release = (work / "releases/current").resolve()
    old_splits = pl.read_parquet(work / "artifacts/splits.parquet", columns=["id", "key", "split"])
    eanbs("run", work)
    assert stale(work) == []
    assert pl.read_parquet(work / "artifacts/splits.parquet", columns=["id", "key", "split"]).equals(old_splits)

    sources = yaml.safe_load((work / "params.yaml").read_text())["sources"]
    set_params(work, {"sources": [*sources, {"path": "../queue/marks.jsonl"}]})
    eanbs("release", work)
    marks = [json.loads(line) for line in (tmp_path / "queue/marks.jsonl").read_text().splitlines()]
    splits = pl.read_parquet(work / "artifacts/splits.parquet").filter(pl.col("id").str.starts_with("p"))
    assert dict(splits["id", "label"].rows()) == {row["id"]: row["label"] == "fake" for row in marks if row["label"]}
    assert len(splits) == {"format1": 4, "format2": 3, "format3": 3}[name]  # A disputed post trains nothing.
    assert (work / "releases/current").resolve() != first_release

    eanbs("rollback", work)
    options = ["--model", work / "releases/current", "--precision", "fp32"]
    eanbs("score", tmp_path / "feed/posts.jsonl", *options, "--out", tmp_path / "scores.jsonl")
    assert_pinned(tmp_path / "scores.jsonl", name, "work/releases/current")
    eanbs("review", tmp_path / "queue/marks.jsonl", *options, "--seen", first_release.parent, "--out", tmp_path / "new")
