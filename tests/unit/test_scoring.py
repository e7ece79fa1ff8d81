import csv
import io
import itertools
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from eanbs import Detector, EanbsError, runtime
from eanbs.config import Source
from eanbs.scoring.batch import score_file
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import take_snapshot
from tests.helpers import build, encoded, picture, text_posts, write_table


def test_each_kind_of_post_gets_its_status(detector, tmp_path):
    good, blank = picture(0), Image.new("RGB", (99, 99))
    cases = [
        ("words", good, "ok", None),
        ("half \ud83d " + "long " * 20_000, [b"<html>", good], "ok", None),
        ("words", None, "no_image", None),
        ("words", tmp_path / "gone.jpg", "bad_image", "missing"),
        ("words", Image.open(io.BytesIO(encoded(good)[:2000])), "bad_image", "unreadable"),
        ("words", blank, "bad_image", "blank"),
        (" ", good, "no_text", None),
        (float("nan"), None, "unscorable", None),
        (None, b"", "unscorable", "unreadable"),
    ]
    scores = list(detector.predict_many(case[:2] for case in cases))
    assert [(score.status, score.image_problem) for score in scores] == [case[2:] for case in cases]
    assert [score.p_fake is None for score in scores] == [case[2] == "unscorable" for case in cases]
    assert scores[2].p_fake == pytest.approx(scores[3].p_fake)
    assert scores[-1].verdict == "review"


def test_an_image_scores_the_same_as_a_path_bytes_or_pixels(detector, tmp_path):
    picture(3).save(tmp_path / "a.png")
    forms = [tmp_path / "a.png", str(tmp_path / "a.png"), encoded(picture(3)), picture(3)]
    assert len({round(detector.predict(text="words", image=form).p_fake, 5) for form in forms}) == 1


def test_scoring_streams(detector):
    endless = ((f"post {n}", None) for n in itertools.count())
    assert next(detector.predict_many(endless)).status == "no_image"


def test_a_rare_fake_share_moves_verdicts_but_no_probability(trained, posts, detector):
    whole = [(text, posts.parent / image) for text, image in pl.read_csv(posts)["text", "image"].drop_nulls().rows()]
    usual = list(detector.predict_many(whole))
    rare = list(Detector.load(trained.bundle, "cpu", "fp32", fake_share=0.001).predict_many(whole))
    assert [score.p_fake for score in rare] == pytest.approx([score.p_fake for score in usual], abs=1e-6)
    assert "fake" in {score.verdict for score in usual} - {score.verdict for score in rare}
    assert {a.verdict for a, b in zip(rare, usual, strict=True) if b.verdict == "real"} == {"real"}


def test_a_model_that_learnt_no_images_scores_the_text_alone(tmp_path, networks, posts):
    """Three images are too few to learn from."""
    images = sorted(path.name for path in (posts.parent / "images").iterdir())[:3]
    shutil.copytree(posts.parent / "images", tmp_path / "img")
    rows = [row | {"image": f"img/{images[n]}" if n < 3 else ""} for n, row in enumerate(text_posts(120))]
    workspace = build(tmp_path / "w", write_table(tmp_path / "posts.csv", rows), networks | {"train.epochs": 2})
    detector = Detector.load(workspace.bundle, fake_share=0.5)
    text = next(row["text"] for row in rows if detector.predict(row["text"]).verdict == "fake")
    alone, whole, image = detector.predict_many([(text, None), (text, picture(0)), ("", picture(0))])
    assert (whole.p_fake, whole.verdict) == (pytest.approx(alone.p_fake, abs=1e-6), "fake")
    assert (image.p_fake, image.status) == (None, "unscorable")
    assert json.loads(workspace.metrics.read_text())["text_only"]


def test_cuda_without_a_gpu_is_an_error_and_auto_says_cpu(trained, monkeypatch):
    monkeypatch.setattr(runtime, "gpu_present", lambda: False)
    with pytest.raises(EanbsError, match="CUDA is not usable"):
        Detector.load(trained.bundle, "cuda")
    assert Detector.load(trained.bundle).device == "cpu"


IDS = ["007", "1234567890123456789", "=cmd|'x'!A0", "+1", "-1", "@a", "007", "地震"]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_the_output_has_each_row_in_order(trained, tmp_path, suffix):
    table = write_table(tmp_path / "new.csv", [{"id": id, "text": "a" * n} for n, id in enumerate(IDS)])
    out = tmp_path / "deep" / f"scores.{suffix}"
    assert score_file(Source(path=str(table)), Detector.load(trained.bundle, lazy=True), str(out)) == {
        "unscorable": 1,
        "no_image": 7,
    }
    if suffix == "csv":
        rows = list(csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines()))
        assert [row["id"] for row in rows] == [f"'{id}" if id[0] in "=+-@" else id for id in IDS]
    else:
        rows = (pl.read_parquet if suffix == "parquet" else pl.read_ndjson)(out).to_dicts()
        assert [row["id"] for row in rows] == IDS
    assert " ".join(rows[0]) == "id p_fake verdict status agreement image_problem model familiar reason words_problem"
    assert [bool(row["p_fake"]) for row in rows] == [False] + [True] * 7
    about = pq.read_schema(out).metadata[b"eanbs"] if suffix == "parquet" else Path(f"{out}.about.json").read_bytes()
    assert len(list(out.parent.iterdir())) == (1 if suffix == "parquet" else 2)
    assert (
        json.loads(about).items() >= {"fake_share": 0.02, "verdict_precision": 0.85, "ran_on": ["cpu at int8"]}.items()
    )
    assert json.loads(about)["thresholds"]["text"].keys() == {"real_below", "fake_from"}


def test_the_input_is_never_overwritten(trained, tmp_path):
    table = write_table(tmp_path / "new.csv", [{"text": "a"}])
    with pytest.raises(EanbsError, match="is the input"):
        score_file(Source(path=str(table)), Detector.load(trained.bundle, lazy=True), str(table))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_kept_columns_come_back_and_reach_no_model(trained, tmp_path, suffix):
    rows = [
        {"text": "OMG", "Author": "=ann", "status": "new", "link": "https://a.example", "shares": "1.2K"},
        {"text": "OMG"},
    ]
    job = (
        Source(path=str(write_table(tmp_path / "a.csv", rows))),
        Detector.load(trained.bundle, lazy=True),
        str(tmp_path / f"out.{suffix}"),
    )
    for _ in range(2):
        score_file(*job, keep=["Author", "status", "text"])
    scores = {"parquet": pl.read_parquet, "csv": pl.read_csv}[suffix](job[2])
    assert scores.columns[7:] == [
        "familiar",
        "url",
        "reach",
        "Author",
        "input_status",
        "text",
        "reason",
        "words_problem",
    ]
    assert scores.row(0)[8:-2] == ("https://a.example", 1200, "'=ann" if suffix == "csv" else "=ann", "new", "OMG")
    assert scores["p_fake"].n_unique() == 1
    with pytest.raises(EanbsError, match="no 'autor' column"):
        score_file(*job[:2], str(tmp_path / "other.csv"), keep=["autor"])


def test_a_picture_inside_the_table_scores_as_its_file_does(trained, detector, tmp_path):
    pl.DataFrame({"text": "OMG", "image": [encoded(picture(n)) for n in range(3)]}).write_parquet(
        tmp_path / "a.parquet"
    )
    source = Source(path=str(tmp_path / "a.parquet"))
    score_file(source, Detector.load(trained.bundle, precision="fp32", lazy=True), str(tmp_path / "out.csv"))
    expected = [detector.predict("OMG", picture(n)).p_fake for n in range(3)]
    assert pl.read_csv(tmp_path / "out.csv")["p_fake"].to_list() == pytest.approx(expected, abs=1e-6)
    with take_snapshot(Reader(source, tmp_path, FOR_SCORING)) as posts:  # This is how a Dask worker gets them.
        assert pickle.loads(pickle.dumps(next(iter(posts)).post)).images == (encoded(picture(0)),)


def test_dictionaries_are_scored_by_their_values_and_bare_texts_are_refused(detector):
    assert list(detector.predict_many([{"text": "OMG", "image": picture(0)}])) == [detector.predict("OMG", picture(0))]
    for posts in (["ab"], [{"body": "a", "id": 1}], pl.DataFrame({"text": ["a"], "id": ["b"]})):
        with pytest.raises(EanbsError):
            list(detector.predict_many(posts))


@pytest.mark.parametrize(
    "make",
    [lambda columns: pd.DataFrame(columns, index=[5, 3]), pl.DataFrame, pa.table],
    ids=["pandas", "polars", "arrow"],
)
def test_a_table_is_scored_in_one_call_and_comes_back_as_its_kind(detector, tmp_path, make):
    picture(0).save(tmp_path / "a.png")
    table = make({"words": ["OMG", None], "image": [str(tmp_path / "a.png"), None], "author": ["ann", "bo"]})
    scores = detector.predict_table(table, columns={"text": "words"}, keep=["author"])
    assert type(scores) is type(table)
    assert list(getattr(scores, "index", [5, 3])) == [5, 3]
    first, second = pa.table(scores).select(["p_fake", "status", "author"]).to_pylist()
    assert first == {
        "p_fake": pytest.approx(detector.predict("OMG", picture(0)).p_fake),
        "status": "ok",
        "author": "ann",
    }
    assert second == {"p_fake": None, "status": "unscorable", "author": "bo"}
    assert len(detector.predict_table(table[:0], columns={"text": "words"})) == 0


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_a_table_may_repeat_a_columns_name(detector, kind):
    columns = ["text", "x", "x"]
    table = kind([["OMG", 1, 2]], columns=columns) if kind is pd.DataFrame else kind([["OMG"], [1], [2]], names=columns)
    assert len(detector.predict_table(table)) == 1


def test_importing_the_detector_leaves_pillows_warnings_alone():
    script = "import warnings; from eanbs import Detector; assert 'PIL' not in str(warnings.filters)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_arrow_table_with_views_keeps_its_columns(detector):
    columns = {"text": ["A ferry sank", "It did not"], "author": ["x", None], "tags": [["a"], []]}
    views = {"text": pa.string_view(), "author": pa.string_view(), "tags": pa.list_(pa.string_view())}
    table = pa.table(columns, pa.schema(views))
    assert detector.predict_table(table, keep=["author", "tags"]).select(["author", "tags"]) == table.drop_columns(
        "text"
    )
