import io
import os
import subprocess
import sys
from pathlib import Path

import fsspec
import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.jobs import running
from eanbs.jobs.checkpoints import checkpoints_of
from eanbs.scoring.batch import score_file
from eanbs.scoring.detector import Detector
from eanbs.sources.survey import Survey
from tests.helpers import encoded, picture, text_posts, write_table

LAST_NIGHT = "id,p_fake,verdict,status,agreement,image_problem,model\n1,0.5,review,ok,,,0123456789ab\n"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "CHUNK", 4)
    picture(0).save(tmp_path / "a.png")
    return write_table(tmp_path / "posts.csv", [row | {"image": "a.png"} for row in text_posts(12)])


def interrupted(table, detector, out, monkeypatch, after):
    """The number of chunks that were scored, in a job that fails once it has scored `after`."""
    calls, score = [], Detector.score_chunk

    def failing(*arguments):
        if len(calls) == after:
            raise KeyboardInterrupt
        calls.append(1)
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "score_chunk", failing)
        try:
            score_file(Source(path=str(table)), detector, str(out))
        except KeyboardInterrupt:
            assert out.read_text() == LAST_NIGHT
    return len(calls)


@pytest.mark.parametrize(
    ("change", "repeated"), [("nothing", 1), ("text", 2), ("image", 3), ("option", 3), ("part", 2)]
)
def test_a_job_resumes_only_what_is_unchanged(trained, table, monkeypatch, change, repeated):
    detector, out, unbroken = (
        Detector.load(trained.bundle, lazy=True),
        table.with_name("out.csv"),
        table.with_name("unbroken.csv"),
    )
    out.write_text(LAST_NIGHT)
    assert interrupted(table, detector, out, monkeypatch, after=2) == 2
    if change == "text":
        table.write_text(table.read_text().replace("p1,", "p1,OMG "))
    elif change == "image":
        picture(1).save(table.with_name("a.png"))
    elif change == "part":
        part = next(path for path in table.parent.glob("out.csv.parts/*") if len(path.stem) == 32)
        part.write_bytes(part.read_bytes().replace(b"ok", b"no"))
    elif change == "option":
        detector = Detector.load(trained.bundle, fake_share=0.01, lazy=True)
    assert interrupted(table, detector, out, monkeypatch, after=None) == repeated
    score_file(Source(path=str(table)), detector, str(unbroken))
    assert out.read_bytes() == unbroken.read_bytes()
    assert not list(table.parent.glob("*.parts"))


def test_posts_images_and_output_may_be_urls_and_the_posts_a_folder(trained, table, tmp_path):
    detector, store, posts = Detector.load(trained.bundle, lazy=True), fsspec.filesystem("memory"), pl.read_csv(table)
    score_file(Source(path=str(table)), detector, str(tmp_path / "local.csv"))
    posts[:5].write_parquet(first := io.BytesIO())
    stray = pl.DataFrame({"id": ["x", "y"], "text": "a", "image": ["gone.png", "../secret.png"]})
    store.pipe("/job/inbox/1.parquet", first.getvalue())
    store.pipe("/job/inbox/2.csv", posts[5:].write_csv().encode("utf-16"))
    store.pipe("/job/inbox/3.jsonl", stray.write_ndjson().encode())
    store.pipe("/job/inbox/_SUCCESS", b"")
    store.pipe({"/job/images/a.png": encoded(picture(0)), "/job/secret.png": encoded(picture(1))})
    source = Source(path="memory://job/inbox", images="memory://job/images")
    score_file(source, detector, "memory://job/out/scores.csv")

    scores = pl.read_csv(store.cat("/job/out/scores.csv"))
    assert scores["p_fake"][:12].to_list() == pytest.approx(pl.read_csv(tmp_path / "local.csv")["p_fake"].to_list())
    assert scores["image_problem"][12:].to_list() == ["missing", "outside_root"]
    assert store.find("/job/out") == ["/job/out/scores.csv", "/job/out/scores.csv.about.json"]
    with pytest.raises(EanbsError, match="lies among its tables"):
        score_file(source, detector, "memory://job/inbox/scores.csv")


def test_a_store_that_fails_stops_the_job_and_makes_no_image_missing(trained, table, monkeypatch):
    store = fsspec.filesystem("memory")
    store.pipe("/busy/a.png", encoded(picture(0)))
    info = type(store).info

    def failing(self, path, **options):
        if path.endswith("a.png"):
            raise OSError("503 Slow Down")
        return info(self, path, **options)

    monkeypatch.setattr(type(store), "info", failing)
    with pytest.raises(EanbsError, match=r"busy/a\.png: 503"):
        score_file(
            Source(path=str(table), images="memory://busy"),
            Detector.load(trained.bundle, lazy=True),
            str(out := table.with_name("out.csv")),
        )
    assert not out.exists()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_only_a_file_of_scores_is_replaced(trained, table, suffix):
    out = table.with_name(f"out.{suffix}")
    write = {"csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson, "parquet": pl.DataFrame.write_parquet}[
        suffix
    ]
    read = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}[suffix]
    job = (Source(path=str(table)), Detector.load(trained.bundle, lazy=True), str(out))
    out.touch()
    assert score_file(*job) == score_file(*job)
    for users_table in (read(out).with_columns(my_label=1), pl.read_csv(table)):
        write(users_table, out)
        before = out.read_bytes()
        with pytest.raises(EanbsError, match="holds more than scores"):
            score_file(*job)
        assert out.read_bytes() == before


def test_a_folder_as_output_and_a_second_job_are_refused_before_any_work(trained, table, monkeypatch):
    monkeypatch.setattr(Detector, "score_chunk", lambda *job: pytest.fail("It started to score."))
    source, detector = Source(path=str(table)), Detector.load(trained.bundle, lazy=True)
    (folder := table.with_name("folder.csv")).mkdir()
    with pytest.raises(EanbsError, match="is a folder"):
        score_file(source, detector, str(folder))
    with checkpoints_of(out := table.with_name("out.csv")), pytest.raises(EanbsError, match="Another job is writing"):
        score_file(source, detector, str(out))


def test_a_table_that_is_cut_short_while_it_is_read_is_noticed(trained, tmp_path, monkeypatch):
    table, add = write_table(tmp_path / "posts.csv", text_posts(3000)), Survey.add
    monkeypatch.setattr(Survey, "add", lambda *job: (os.truncate(table, 20_000), add(*job)))
    with pytest.raises(EanbsError, match=r"posts\.csv changed while it was read"):
        score_file(Source(path=str(table)), Detector.load(trained.bundle, lazy=True), str(tmp_path / "out.csv"))


def test_no_file_in_a_folder_of_posts_is_skipped_without_a_word(trained, table, tmp_path_factory, caplog):
    job = (
        Source(path=str(table.parent)),
        Detector.load(trained.bundle, lazy=True),
        str(tmp_path_factory.mktemp("out") / "out.csv"),
    )
    table.with_name("more posts.txt").write_text("text\na\n")
    score_file(*job)
    assert "more posts.txt" in caplog.text
    table.with_name("old.xls").touch()
    with pytest.raises(EanbsError, match=r"old\.xls may hold posts"):
        score_file(*job)


def test_a_job_runs_as_cron_would_start_it(trained, tmp_path):
    table = write_table(tmp_path / "${x} posts.csv", text_posts(3))
    command = [Path(sys.executable).with_name("eanbs"), "score", table, "--model", trained.bundle, "--out", "${x}.csv"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"TQDM_DISABLE": "1"}, check=True)
    assert len(pl.read_csv(tmp_path / "${x}.csv")) == 3
