"""Measure the trained model on the test split, beside its baselines."""

import json
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from eanbs.config import Params
from eanbs.model.encoders import best_device
from eanbs.model.predictor import Predictor
from eanbs.reports.model_report import Curves, write_model_reports
from eanbs.training import baselines
from eanbs.training.dataset import Dataset, Description, has
from eanbs.training.loop import predict
from eanbs.training.metrics import HEADLINE, calibration_error, interval, measure, reliability, resample
from eanbs.verdicts import CASES, case_of
from eanbs.workspace import Summary, Workspace

TEXT_ONLY = 0.05
"""A run in which a smaller share of posts has an image is labelled text-only."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace)
    predictor = Predictor.load(workspace.model).to(best_device())
    test = dataset.side("test")
    present = test.posts.select(text=has("text"), image=has("image")).rows()
    cases = pl.Series([case_of(text, image, CASES) for text, image in present], dtype=pl.String)
    posts = test.posts.with_columns(p_fake=predict(predictor, test), case=cases)
    thresholds = predictor.policy.thresholds()
    read = [case_of(text, image, predictor.blueprint.modalities) for text, image in present]
    verdicts = [
        thresholds[case].verdict(p) if case else "review" for case, p in zip(read, posts["p_fake"], strict=True)
    ]
    learnt = baselines.learnt(dataset.posts, params)
    rivals = {"majority": baselines.majority(learnt, posts), "tfidf": baselines.tfidf(learnt, posts)}
    whole = test.only("both")
    metrics = {
        **_measure(posts),
        "calibration_error": calibration_error(test.labels, posts["p_fake"].to_numpy()),
        **_comparison(posts, rivals),
        "verdicts": _verdicts(test.labels, np.array(verdicts), predictor.policy.precision),
        "without_copies": _measure(posts.filter(~pl.col("seen"))),
        "each_image_once": each_image_once(posts, posts["p_fake"].to_numpy()),
        "cases": {case: _measure(posts.filter(case=case)) for case in CASES},
        "text_only": dataset.posts["image"].count() < TEXT_ONLY * len(dataset)
        or "image" not in predictor.blueprint.modalities,
    }
    events = posts["event"].drop_nulls().value_counts().sort("count", "event", descending=True).head(30)["event"]
    slices = {
        "events": [(name, _measure(posts.filter(event=name))) for name in events],
        "hidden": {
            case: measure(whole.labels, predict(predictor, whole.only(case))) for case in (CASES if len(whole) else ())
        },
    }

    workspace.metrics.write_text(json.dumps(metrics, indent=1), encoding="utf-8")
    posts.select("id", "label", "p_fake").write_parquet(workspace.predictions)
    names = {1: "fake", 0: "real"}
    guess = (pl.col("p_fake") >= 0.5).cast(pl.Int8).replace_strict(names)
    posts.select(actual=pl.col("label").replace_strict(names), predicted=guess).write_csv(workspace.confusion)
    scores = {"This model": posts["p_fake"].to_numpy(), "TF-IDF": rivals["tfidf"]}
    curves = Curves(
        precision_recall={name: precision_recall_curve(test.labels, each)[:2] for name, each in scores.items()},
        reliability=reliability(test.labels, scores["This model"]),
    )
    facts = {
        "encoders": Description.load(workspace.features).encoders,
        "protocol": params.split.protocol,
        "learnt": len(learnt),
        "thresholds": thresholds,
    }
    write_model_reports(workspace, posts, curves, {"metrics": metrics, **slices, **facts})
    return {name: metrics[name] for name in ("posts", *HEADLINE, "calibration_error", "conclusion", "text_only")}


def _measure(posts: pl.DataFrame) -> dict[str, Any]:
    return measure(posts["label"].to_numpy(), posts["p_fake"].to_numpy())


def each_image_once(posts: pl.DataFrame, p_fake: NDArray[Any]) -> dict[str, Any]:
    """Over the posts with an image, where those that share an image file weigh one together."""
    shown = posts.with_columns(p_fake=p_fake).drop_nulls("image").with_columns(weight=1 / pl.len().over("image"))
    return measure(*(shown[name].to_numpy() for name in ("label", "p_fake", "weight")))


def _comparison(posts: pl.DataFrame, rivals: dict[str, NDArray[np.float64]]) -> dict[str, Any]:
    labels, groups = posts["label"].to_numpy(), posts["group"].to_numpy()
    own = resample(labels, posts["p_fake"].to_numpy(), groups)
    fewest = min(len(np.unique(groups[labels == label])) for label in (0, 1))
    results = {}
    for name, p_fake in rivals.items():
        theirs = resample(labels, p_fake, groups)
        results[name] = {
            **measure(labels, p_fake),
            "each_image_once": each_image_once(posts, p_fake),
            "lead": {metric: interval(own[metric] - theirs[metric]) for metric in HEADLINE},
        }
    return {
        "intervals": {metric: interval(own[metric]) for metric in HEADLINE},
        "baselines": results,
        "conclusion": conclude(results["majority"]["lead"], results["tfidf"]["lead"], fewest),
    }


def conclude(
    over_majority: dict[str, dict[str, float]], over_tfidf: dict[str, dict[str, float]], fewest_groups: int
) -> str:
    """To be useful, a model must rank better than chance and its answers must be better than a constant one."""
    if min(over_majority["auc"]["low"], over_majority["macro_f1"]["low"]) <= 0:
        return "not_useful"
    if fewest_groups < 5:  # Luck ranks so few perfectly, and resampling then shows no noise at all.
        return "too_few"
    lead = over_tfidf["auc"]
    return "beats_tfidf" if lead["low"] > 0 else "below_tfidf" if lead["high"] < 0 else "level_with_tfidf"


def _verdicts(labels: NDArray[Any], given: NDArray[Any], precision: float) -> dict[str, Any]:
    result: dict[str, Any] = {"stated_precision": precision, "review_share": float((given == "review").mean())}
    for name, label in (("fake", 1), ("real", 0)):
        right = labels[given == name] == label
        result[name] = {"posts": len(right), "precision": float(right.mean()) if len(right) else None}
    return result
