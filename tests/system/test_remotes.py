import json

import polars as pl
import s3fs

from tests.system import servers
from tests.system.commands import dvc, eanbs, git, stages_run


def test_experiments_diffs_and_both_kinds_of_remote(workspace, posts, tmp_path, monkeypatch):
    def scores(folder, table=posts, out=tmp_path / "scores.jsonl"):
        eanbs("score", table, "--model", folder / "bundle", "--out", out)
        return out.read_bytes()

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"):
        monkeypatch.setenv(name, "test")
    for name in ("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"):
        monkeypatch.setenv(name, "test@example.com")
    git(workspace, "init", "-q")
    assert stages_run(eanbs("run", workspace)) == []
    with servers.s3(tmp_path / "store") as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        dvc(workspace, "remote", "add", "--default", "folder", tmp_path / "remote")
        dvc(workspace, "remote", "add", "s3", "s3://eanbs/dvc")
        git(workspace, "add", ".")
        git(workspace, "commit", "-qm", "First")
        assert {name.partition("/")[0] for name in git(workspace, "ls-files").split()} == {
            *(".dvc", ".dvcignore", ".gitignore", "dvc.lock", "dvc.yaml", "params.yaml")
        }
        first = scores(workspace)

        output = dvc(workspace, "exp", "run", "-S", "train.learning_rate=0.002")
        assert stages_run(output) == ["train", "export", "evaluate"]
        shown = json.loads(dvc(workspace, "metrics", "diff", "--json", "--all"))["reports/stages/evaluate.json"]
        assert (len(shown), shown["auc"].keys() >= {"old", "new"}) == (8, True)
        plots = json.loads(dvc(workspace, "plots", "diff", "--json"))["data"]
        assert {name: set(each[0]["revisions"]) for name, each in plots.items()} == {
            name: {"HEAD", "workspace"} for name in ("loss", "confusion")
        }
        git(workspace, "commit", "-qam", "Second")
        second = scores(workspace)
        assert first != second

        for remote in ("folder", "s3"):
            dvc(workspace, "push", "--all-commits", "-r", remote)
            git(tmp_path, "clone", "-q", workspace, clone := tmp_path / f"from {remote}")
            dvc(clone, "pull", "-r", remote)
            assert scores(clone) == second
            git(clone, "checkout", "-q", "HEAD~")
            dvc(clone, "pull", "-r", remote)
            assert scores(clone) == first
            assert len(pl.read_parquet(clone / "artifacts/rows.parquet")) == 120

        store = s3fs.S3FileSystem(endpoint_url=endpoint)
        store.put(f"{posts.parent}/", "eanbs/inbox", recursive=True)
        eanbs("score", "s3://eanbs/inbox/posts.csv", "--model", clone / "bundle", "--out", "s3://eanbs/scores.jsonl")
        assert store.cat("eanbs/scores.jsonl") == first
