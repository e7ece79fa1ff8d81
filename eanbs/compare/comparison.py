"""Run a plan, and write reports/compare/."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from eanbs.compare import figures, probes
from eanbs.compare.plan import Plan, Trial
from eanbs.compare.runs import SHOWN_POSTS, Run, Runner
from eanbs.compare.tables import COLUMNS, ResultsTable
from eanbs.config import Params
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError
from eanbs.evaluation.report import most_confident_errors
from eanbs.metrics.records import HEADLINE
from eanbs.pages.render import write_page
from eanbs.storage.changes import unchanged
from eanbs.storage.files import atomic_path
from eanbs.training.dataset import Dataset
from eanbs.training.description import FeatureDescription
from eanbs.training.initial_state import find_events
from eanbs.training.loop import Diverged
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

_ALWAYS_WRITTEN = ("results.csv", "table.tex", "index.html")
_SIDES = {"eanbs": "With the adversary", "no_adversary": "Without the adversary"}


def compare(workspace: Workspace, params: Params, plan: Plan) -> None:
    """Train each run of a plan that is not cached, and replace the report."""
    if workspace.comparison.exists() and not all((workspace.comparison / name).exists() for name in _ALWAYS_WRITTEN):
        raise EanbsError(f"{workspace.comparison} holds no comparison, and would be replaced by one. Move it away.")
    # A plain `dvc repro` does not wait for a comparison. The previous report stays until the new one is complete.
    with (
        atomic_path(workspace.comparison, workspace.comparison.with_suffix(".part")) as draft,
        unchanged(
            [workspace.grouped, workspace.splits, workspace.features, workspace.images], "the comparison ran"
        ) as check,
    ):
        runner = Runner(workspace, params, check)
        for model in plan.models:
            if model.text_encoder:
                runner.encoder(model.text_encoder)  # Fail on a bad download now, not after half the runs.
        runs = {trial: runner.run(trial) for trial in plan.table}
        draft.mkdir(parents=True)
        _write_report(draft, runs, runner, workspace, params, plan)
    log.info("%s\nOpen %s", (workspace.comparison / "table.md").read_text("utf-8"), workspace.comparison / "index.html")


def _write_report(
    draft: Path, runs: dict[Trial, Run], runner: Runner, workspace: Workspace, params: Params, plan: Plan
) -> None:
    test = runner.dataset.in_split("test")
    table = ResultsTable.of(runs, test.posts)
    table.write(draft)
    values: dict[str, Any] = {"plots": {"comparison": figures.save(figures.comparison(table), draft / "comparison")}}
    histories = {
        model.title: [runs[Trial(model, seed)] for seed in plan.seeds] for model in plan.models if model.network
    }
    if histories:
        values["plots"]["losses"] = figures.save(figures.losses(histories), draft / "losses")
    for name, trials in plan.studies.items():
        results, figure = _events(trials, runner, params) if name == "events" else _tuning(name, trials, runner, params)
        results.write_csv(draft / f"{name}.csv")
        values[name], values["plots"][name] = results.to_dicts(), figures.save(figure, draft / name)
    posts = test.posts.with_columns(p_fake=runs[Trial(table.reference, plan.seeds[0])].p_fake)
    shards = Shards(workspace.images)
    mistakes = most_confident_errors(posts, shards.image)
    figures.save(figures.failures(mistakes, shards), draft / "failures")
    values |= {"mistakes": mistakes, "error_rates": probes.error_rates(posts).to_dicts()}
    _write_page(
        draft / "index.html",
        workspace,
        params,
        runner.dataset,
        values | {"table": table, "plan": plan, "copies": runner.left_out},
    )


def _events(trials: list[Trial], runner: Runner, params: Params) -> tuple[pl.DataFrame, figures.Figure]:
    test = runner.dataset.in_split("test").head(SHOWN_POSTS)
    events, groups = find_events(test, params.split.seed), test.posts["group"].to_numpy()
    if runner.dataset.posts["event"].drop_nulls().n_unique() > 1 >= test.posts["event"].drop_nulls().n_unique():
        events = np.zeros_like(events)  # The adversary was not trained on clusters within one event.
    features = {trial: runner.run(trial).text_features for trial in trials}
    rows = []
    for trial, values in features.items():
        accuracy, chance = probes.probe_events(values, events, groups) or (None, None)
        rows.append({"features": _SIDES[trial.model.name], "seed": trial.seed, "accuracy": accuracy, "chance": chance})
    first = {_SIDES[trial.model.name]: values for trial, values in features.items() if trial.seed == trials[0].seed}
    return pl.DataFrame(rows), figures.text_features(first, test.labels, events)


def _tuning(name: str, trials: list[Trial], runner: Runner, params: Params) -> tuple[pl.DataFrame, figures.Figure]:
    """Sweep one hyperparameter, on the validation split alone, since people tune from the result."""
    runs: dict[Trial, Run] = {}
    for trial in trials:
        with suppress(Diverged):  # Divergence at a high learning rate is a result, not an error.
            runs[trial] = runner.run(trial)
    results = pl.DataFrame(
        {
            "optimiser": trial.optimiser,
            "learning_rate": trial.learning_rate or params.train.learning_rate,
            "diverged": trial not in runs,
            **{
                f"val_{metric}": getattr(runs[trial].validation, metric) if trial in runs else None
                for metric in HEADLINE
            },
        }
        for trial in trials
    )
    if name == "learning_rate":
        return results, figures.learning_rates(results)
    return results, figures.optimisers(
        {trial.optimiser.replace("sgd", "SGD").replace("adam", "Adam"): run for trial, run in runs.items()}
    )


def _write_page(path: Path, workspace: Workspace, params: Params, dataset: Dataset, values: dict[str, Any]) -> None:
    test = dataset.in_split("test").posts
    facts = {
        "params": params,
        "columns": COLUMNS,
        "encoders": FeatureDescription.load(workspace.features).encoders,
        "sizes": dict(dataset.posts["split"].value_counts().rows()),
        "groups": test["group"].n_unique(),
        "largest_group": np.max(test["group"].value_counts()["count"].to_numpy()) / len(test),
        "with_image": test["image"].count() / len(test),
    }
    write_page(path, Path(__file__).with_name("compare.html"), values | facts)
