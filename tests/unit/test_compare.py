import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.compare import runs
from eanbs.compare.comparison import compare
from eanbs.compare.plan import ComparedModel, Plan, Trial
from eanbs.compare.probes import probe_events
from eanbs.compare.tables import ResultsTable
from eanbs.config import Params
from eanbs.metrics.classification import PER_CLASS, bootstrap, measure
from eanbs.metrics.records import ClassificationMetrics
from tests.helpers import build, text_posts, write_table


@pytest.fixture
def quick(scratch):
    return Params.load(scratch.params).updated({"train.epochs": 2})


def test_the_manuals_model_joins_a_whole_report(scratch, quick, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/comparing.md").read_text()
    (tmp_path / "mine.py").write_text(re.search("```python\n(.*?)```", manual, re.DOTALL)[1])
    compare(
        scratch,
        quick,
        Plan.of(["tfidf", "eanbs", "mine.py"], [0, 1], ["events", "learning_rate", "optimiser"], tmp_path),
    )
    results = pl.read_csv(scratch.comparison / "results.csv")
    assert results.select("model", "seed").rows() == [
        (name, seed) for seed in (0, 1) for name in ("tfidf", "eanbs", "mine")
    ]
    assert results.filter(model="eanbs")["auc"].n_unique() == 2
    figures = {"comparison", "events", "learning_rate", "optimiser", "losses", "failures"}
    assert [{path.stem for path in scratch.comparison.glob(kind)} for kind in ("*.pdf", "*.png")] == [figures] * 2
    stated = f"{results.filter(model='eanbs')['auc'].mean():.3f} ± {results.filter(model='eanbs')['auc'].std():.3f}"
    assert all(stated in (scratch.comparison / name).read_text() for name in ("table.md", "table.tex", "index.html"))


def test_texts_without_images_or_events_are_compared(tmp_path, networks):
    table = write_table(tmp_path / "posts.csv", text_posts(80))
    workspace = build(tmp_path / "work", table, networks | {"train.epochs": 1}, until="features")
    compare(workspace, Params.load(workspace.params), Plan.of(["visual", "mean"], [0], ["events"]))
    assert pl.read_csv(workspace.comparison / "results.csv").filter(model="visual")["auc"].item() == 0.5
    assert "compares only how the models read text" in (workspace.comparison / "index.html").read_text()


def test_a_model_that_gives_no_probability_for_a_validation_post_is_named(scratch, quick, tmp_path):
    (mine := tmp_path / "mine.py").write_text("predict = lambda _, posts: [float('nan')] + [0.5] * (len(posts) - 1)")
    with pytest.raises(EanbsError, match="mine did not give one probability"):
        runs.Runner(scratch, quick, lambda: None).run(Trial(ComparedModel.load(str(mine)), 0))


def test_finished_runs_are_kept_until_their_data_settings_or_code_change(scratch, quick, tmp_path, monkeypatch):
    fitted, fit = [], runs.fit
    monkeypatch.setattr(runs, "fit", lambda *job: fitted.append(1) or fit(*job))
    (mine := tmp_path / "mine.py").write_text(ComparedModel.load("visual").source)

    def trains(params):
        fitted.clear()
        runs.Runner(scratch, params, lambda: None).run(Trial(ComparedModel.load(str(mine)), 0))
        return bool(fitted)

    assert [trains(quick), trains(quick), trains(quick.updated({"model.dropout": 0.1}))] == [True, False, True]
    mine.write_text(mine.read_text().replace("HIDDEN)", "8)"))
    assert trains(quick)
    pl.read_parquet(scratch.splits).with_columns(label=1 - pl.col("label")).write_parquet(scratch.splits)
    assert trains(quick)


def test_a_run_does_not_depend_on_those_before_it(scratch, quick):
    runner, eann = runs.Runner(scratch, quick, lambda: None), Trial(ComparedModel.load("eann"), 3)
    alone = runner.run(eann).p_fake
    next(scratch.runs.iterdir()).unlink()
    runner.run(Trial(ComparedModel.load("mvae"), 3))
    assert (runner.run(eann).p_fake == alone).all()


def test_only_a_difference_within_the_noise_is_marked():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    test = pl.DataFrame({"label": labels, "group": np.arange(400), "image": "a"})
    noises = {"eanbs": 0.3, "eann": 0.3, "visual": 2}
    scores = {name: (labels + rng.normal(0, noise, 400)).clip(0, 1) for name, noise in noises.items()}
    table = ResultsTable.of(
        {
            Trial(ComparedModel.load(name), 0): runs.Run(each, ClassificationMetrics(posts=1, auc=1), [], None)
            for name, each in scores.items()
        },
        test,
    )
    assert [cells["auc"].within_noise for cells in table.rows.values()] == [False, True, False]
    draws, measured = bootstrap(labels, scores["visual"] ** 4, np.arange(400)), measure(labels, scores["visual"] ** 4)
    for name in PER_CLASS:
        label, metric = name.split("_")
        assert draws[name].mean() == pytest.approx(measured.model_dump()[label][metric], abs=0.01)


def test_the_probe_finds_events_but_is_not_helped_by_copies():
    rng, groups = np.random.default_rng(0), np.arange(600) // 10
    features, events = rng.normal(size=(60, 100))[groups], groups % 2
    assert probe_events(features, events, groups)[0] < 0.7
    assert probe_events(features + events[:, None], events, groups) == (1, 0.5)


@pytest.mark.parametrize(("names", "studies", "advice"), [(["eaan"], [], "eann"), ([], ["lr"], "learning_rate")])
def test_a_wrong_name_is_answered_with_the_right_ones(names, studies, advice):
    with pytest.raises(EanbsError, match=advice):
        Plan.of(names, [0], studies)
