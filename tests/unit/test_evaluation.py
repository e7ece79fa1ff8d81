import csv
import json

import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.demo import write_posts
from eanbs.evaluation.bundles import Analyses, _as_scores, evaluate_bundles
from eanbs.evaluation.mislabelled import find_mislabelled
from eanbs.scoring.detector import Detector
from eanbs.storage.spreadsheets import csv_lines
from tests.helpers import run_stages, text_posts, write_table
from tests.released.stored import unpack


@pytest.fixture(scope="module")
def new_posts(tmp_path_factory):
    table = tmp_path_factory.mktemp("new") / "posts.csv"
    write_posts(table, 100, seed=4)
    return table


def evaluate(table, bundles, folder, analyses=None, **source):
    detectors = [Detector.load(each, lazy=True) for each in bundles]
    evaluate_bundles(Source(path=str(table), **source), detectors, folder, analyses=analyses)
    return json.loads((folder / "metrics.json").read_text())


def test_a_bundle_is_measured_on_any_table_with_its_copies_grouped(trained, new_posts, tmp_path):
    metrics = evaluate(new_posts, [trained.bundle], tmp_path)
    labels, scores = pl.read_csv(new_posts)["label"] == "fake", pl.read_parquet(tmp_path / "scores.parquet")
    assert metrics["auc"] == pytest.approx(roc_auc_score(labels, scores["p_fake"]))
    assert (metrics["model"], metrics["conclusion"]) == (scores["model"][0], "beats_majority")
    assert "100 posts in 90 groups" in (tmp_path / "report.html").read_text()


def test_two_bundles_differ_only_beyond_the_noise(trained, new_posts, tmp_path):
    assert evaluate(new_posts, [trained.bundle] * 2, tmp_path / "out")["difference"] == "within_noise"
    # With the labels turned round, the model that knows these posts best is the worse one.
    released = unpack("format1", tmp_path) / "paper-bundle"
    metrics = evaluate(new_posts, [trained.bundle, released], tmp_path / "out", fake=["real"], real=["fake"])
    assert (metrics["difference"], metrics["other"]["familiar_share"]) == ("worse", None)
    assert "worse than the other" in (tmp_path / "out/report.html").read_text()


def test_a_budget_a_column_of_scores_and_slices_are_measured(trained, new_posts, tmp_path):
    # The user's scores are tied logits with decimal commas, in a table that is sorted by its labels.
    posts = pl.read_csv(new_posts).sort("label").with_row_index()
    ours = pl.when(pl.col("index") > 0).then(pl.lit("-2,5"))
    posts.with_columns(ours=ours, side=pl.col("index") % 2).write_csv(table := new_posts.with_name("ours.csv"))
    metrics = evaluate(table, [trained.bundle], tmp_path, Analyses(budget=20, against="ours", by="side"))
    scored = posts.hstack(pl.read_parquet(tmp_path / "scores.parquet")[["p_fake"]])[1:]
    top, is_fake = scored.top_k(20, by="p_fake"), pl.col("label") == "fake"
    found, fakes, at_budget = len(top.filter(is_fake)), len(scored.filter(is_fake)), metrics["at_budget"]
    expected = {"posts": 20, "fakes": found, "precision": found / 20, "recall": found / fakes}
    assert at_budget | expected | {"threshold": top["p_fake"].min()} == at_budget
    assert at_budget["intervals"]["precision"]["low"] < found / 20 <= at_budget["intervals"]["precision"]["high"]
    assert metrics["average_precision"] == pytest.approx(
        average_precision_score(scored["label"] == "fake", scored["p_fake"])
    )
    other = metrics["other"]
    assert (metrics["difference"], other["auc"], other["accuracy"]) == ("better", 0.5, None)
    assert 3 < other["at_budget"]["fakes"] < 17
    odd = scored.filter(pl.col("index") % 2 == 1)
    assert metrics["by"]["1"]["auc"] == pytest.approx(roc_auc_score(odd["label"] == "fake", odd["p_fake"]))
    assert sum(each["found"] for each in metrics["by"].values()) == found
    page = (tmp_path / "report.html").read_text()
    assert page.index(metrics["model"]) < page.index("The column ours</td>") < page.index("A new event")


@pytest.mark.parametrize(
    ("analyses", "message"),
    [(Analyses(against="text"), "needs numbers"), (Analyses(by="absent"), "no 'absent' column.*--by")],
)
def test_a_wrong_column_is_refused_before_any_work(trained, new_posts, tmp_path, analyses, message):
    with pytest.raises(EanbsError, match=message):
        evaluate(new_posts, [trained.bundle], tmp_path / "out", analyses)
    assert not (tmp_path / "out").exists()


def test_a_comma_in_a_score_is_decimal_unless_it_may_mark_thousands():
    assert _as_scores(pl.Series(["0,125", "1,000", "50%"]), "ours").to_list() == [0.125, 1, 0.5]
    with pytest.raises(EanbsError, match="thousands or decimals"):
        _as_scores(pl.Series(["999", "1,200"]), "ours")


def test_the_pipelines_reports_name_the_model_and_each_other(trained):
    page, metrics = trained.report.read_text(), json.loads(trained.metrics.read_text())
    assert Detector.load(trained.bundle, lazy=True).model in page
    assert ('href="data.html"' in page, 'href="report.html"' in trained.data_report.read_text()) == (True, True)
    assert metrics["baselines"]["tfidf"]["at_budget"]["posts"] == metrics["at_budget"]["posts"]
    assert len(json.loads(trained.summary("evaluate").read_text())) < 10


def test_a_table_of_fakes_alone_still_shows_the_verdicts(trained, tmp_path):
    rows = [row | {"label": "fake"} for row in text_posts(10)] + [{"text": "no label"}, {"label": "fake"}]
    metrics = evaluate(write_table(tmp_path / "posts.csv", rows), [trained.bundle], tmp_path / "out")
    assert (metrics["posts"], metrics["auc"], metrics["conclusion"]) == (10, None, "too_few")
    assert sum(metrics["verdicts"][name]["fakes"] for name in ("fake", "real", "review")) == 10
    assert "without 2 rows" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(EanbsError, match="not empty"):
        evaluate(tmp_path / "posts.csv", [trained.bundle], tmp_path)


@pytest.mark.parametrize("copies", [8, 1000])
def test_copies_of_training_posts_stay_out_of_the_headline(scratch, copies):
    splits = pl.read_parquet(scratch.splits)
    is_test = pl.col("split") == "test"
    splits.with_columns(seen=is_test & (is_test.cum_sum() <= copies)).write_parquet(scratch.splits)
    run_stages(scratch, "evaluate", "evaluate")
    metrics, predictions = json.loads(scratch.metrics.read_text()), pl.read_parquet(scratch.predictions)
    new = predictions.filter(seen=False)
    assert (metrics["posts"], metrics["with_copies"]["posts"]) == (len(new), len(predictions))
    if len(new):
        assert metrics["auc"] == pytest.approx(roc_auc_score(new["label"], new["p_fake"]))
    else:
        assert (metrics["auc"], metrics["conclusion"]) == (None, "too_few")


def test_doubtful_labels_are_listed_with_their_causes(trained):
    rows = pl.DataFrame(
        [
            ("fine", 1, "a", None),
            ("surprising", 1, "b", None),
            ("usual", 0, "c", None),
            ("usual too", 0, "c", None),
            ("odd one", 1, "c", None),
            ("disputed", 1, None, "conflicting_labels"),
            ("repeat", 1, None, "repeat"),
        ],
        ["id", "label", "group", "reason"],
        orient="row",
    ).with_columns(key="id", text="id")
    held_out = pl.DataFrame({"key": ["fine", "surprising", "odd one"], "p_fake": [0.6, 0.05, 0.1]})
    assert find_mislabelled(rows, held_out)["id", "cause"].rows() == [
        ("disputed", "a repeat has the other label"),
        ("odd one", "half or more of its group have the other label and the model disagrees"),
        ("surprising", "the model disagrees"),
    ]
    test_ids = pl.read_parquet(trained.predictions)["id"].implode()
    assert pl.read_csv(trained.mislabelled).filter(pl.col("id").is_in(test_ids))["p_fake"].is_null().all()


@pytest.mark.parametrize("separator", ",;\t|")
def test_no_cell_is_a_formula_whichever_separator_splits_it(separator):
    text = csv_lines([["=1", "a;=2", "b\t@c", 'd|"+3', "e,-4", "f\n=5", " =6"]]).decode()
    cells = [cell for row in csv.reader(text.splitlines(keepends=True), delimiter=separator) for cell in row]
    assert [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))] == []
