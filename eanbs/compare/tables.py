"""Results tables, with intervals that cover the variance over seeds and over test posts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tabulate import tabulate

from eanbs.compare.plan import ComparedModel, Trial
from eanbs.compare.runs import Run
from eanbs.evaluation.summary import each_image_once
from eanbs.metrics.classification import PER_CLASS, bootstrap, interval, measure

COLUMNS = {
    "accuracy": "Accuracy",
    **{name: name.replace("_", " ").capitalize().replace("f1", "F1") for name in PER_CLASS},
    "auc": "AUC",
}


@dataclass(frozen=True)
class TableEntry:
    mean: float
    spread: float | None
    """The standard deviation over seeds."""
    low: float
    high: float
    within_noise: bool

    def __str__(self) -> str:
        spread = "" if self.spread is None else f" ± {self.spread:.3f}"
        return f"{self.mean:.3f}{spread}{'†' if self.within_noise else ''}"


@dataclass(frozen=True)
class ResultsTable:
    results: pl.DataFrame
    """A row for each run."""
    rows: dict[ComparedModel, dict[str, TableEntry]]
    reference: ComparedModel

    @classmethod
    def of(cls, runs: Mapping[Trial, Run], test: pl.DataFrame) -> "ResultsTable":
        results = pl.DataFrame([_result(trial, run, test) for trial, run in runs.items()], infer_schema_length=None)
        models = list(dict.fromkeys(trial.model for trial in runs))
        rng = np.random.default_rng(0)
        draws = {
            model: _bootstrap([run for trial, run in runs.items() if trial.model == model], test, rng)
            for model in models
        }
        reference = next((model for model in models if model.name == "eanbs"), models[0])

        def cell(model: ComparedModel, metric: str) -> TableEntry:
            values = results.filter(model=model.name)[metric].to_numpy()
            lead = interval(draws[model][metric] - draws[reference][metric])
            return TableEntry(
                float(values.mean()),
                float(values.std(ddof=1)) if len(values) > 1 else None,
                **interval(draws[model][metric]).model_dump(),
                within_noise=model != reference and lead.low <= 0 <= lead.high,
            )

        return cls(results, {model: {metric: cell(model, metric) for metric in COLUMNS} for model in models}, reference)

    @property
    def legend(self) -> str:
        several = self.results["seed"].n_unique() > 1
        spread = "Mean ± standard deviation over seeds" if several else "One seed, so training's noise is not counted"
        return f"{spread}. † marks a difference from {self.reference.title} whose 95% interval holds zero."

    def write(self, folder: Path) -> None:
        self.results.write_csv(folder / "results.csv", include_bom=True)
        long = [
            {"model": model.name, "metric": metric, **vars(cell)}
            for model, cells in self.rows.items()
            for metric, cell in cells.items()
        ]
        pl.DataFrame(long).write_csv(folder / "table.csv", include_bom=True)
        body = [[model.title, *map(str, cells.values())] for model, cells in self.rows.items()]
        for name, format, comment in (("table.md", "pipe", ""), ("table.tex", "latex_booktabs", "% ")):
            text = tabulate(body, ["Model", *COLUMNS.values()], format, disable_numparse=True)
            (folder / name).write_text(f"{text}\n\n{comment}{self.legend}\n", encoding="utf-8")


def _result(trial: Trial, run: Run, test: pl.DataFrame) -> dict[str, object]:
    measured = measure(test["label"].to_numpy(), run.p_fake).model_dump()
    return {
        "model": trial.model.name,
        "seed": trial.seed,
        **{name: measured[name] for name in ("auc", "macro_f1", "accuracy")},
        **{f"{label}_{name}": value for label in ("fake", "real") for name, value in measured[label].items()},
        "auc_each_image_once": each_image_once(test, run.p_fake).auc,
        "val_auc": run.validation.auc,
        "epochs": len(run.history),
    }


def _bootstrap(runs: Sequence[Run], test: pl.DataFrame, rng: np.random.Generator) -> dict[str, NDArray[np.float64]]:
    """Bootstrap a model's metrics over seeds and test groups. All models share the resamples of the groups."""
    each = [bootstrap(test["label"].to_numpy(), run.p_fake, test["group"].to_numpy()) for run in runs]
    seeds = rng.integers(len(runs), size=(len(runs), len(each[0]["auc"])))
    return {name: np.take_along_axis(np.stack([one[name] for one in each]), seeds, 0).mean(0) for name in COLUMNS}
