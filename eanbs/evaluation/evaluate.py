"""The stage `evaluate`: score the test split with the trained model and its baselines, and report on them."""

import polars as pl

from eanbs.config import Params
from eanbs.curation.folds import is_learnt
from eanbs.encoders.frozen import best_device
from eanbs.evaluation.measures import measure
from eanbs.evaluation.report import ModelFacts, write_model_reports
from eanbs.evaluation.summary import summarise
from eanbs.metrics import HEADLINE, Measures
from eanbs.model.predictor import Predictor
from eanbs.post import CASES, Case, case_of
from eanbs.training import baselines
from eanbs.training.dataset import Dataset, Description, has
from eanbs.training.loop import predict
from eanbs.workspace import Summary, Workspace

TEXT_ONLY = 0.05
"""A run in which a smaller share of posts has an image is labelled text-only."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace)
    predictor = Predictor.load(workspace.model).to(best_device())
    test = dataset.side("test")
    learnt = dataset.posts.filter(is_learnt(params))
    posts = _score(predictor, test)
    posts = posts.with_columns(majority=baselines.majority(learnt, posts), tfidf=baselines.tfidf(learnt, posts))
    few_images = dataset.posts["image"].count() < TEXT_ONLY * len(dataset)
    text_only = few_images or "image" not in predictor.blueprint.modalities
    metrics = summarise(posts, predictor.policy.verdict_precision, text_only)

    workspace.metrics.write_text(metrics.model_dump_json(indent=1), encoding="utf-8")
    _write_predictions(posts, workspace)
    facts = ModelFacts(
        encoders=Description.load(workspace.features).encoders,
        protocol=params.split.protocol,
        learnt=len(learnt),
        thresholds=predictor.policy.thresholds(),
        hidden=_measure_each_modality_alone(predictor, test),
    )
    write_model_reports(workspace, posts, metrics, facts)
    return metrics.model_dump(include={"posts", *HEADLINE, "calibration_error", "conclusion", "text_only"})


def _score(predictor: Predictor, test: Dataset) -> pl.DataFrame:
    """Add the columns `p_fake`, `verdict` and `case`, which says what the post came with."""
    p_fake = predict(predictor, test)
    thresholds = predictor.policy.thresholds()
    cases, verdicts = [], []
    for (has_text, has_image), score in zip(test.posts.select(has("text"), has("image")).rows(), p_fake, strict=True):
        cases.append(case_of(has_text, has_image))
        read = case_of(has_text, has_image, predictor.blueprint.modalities)
        verdicts.append(thresholds[read].verdict(score) if read else "review")
    return test.posts.with_columns(p_fake=p_fake, case=pl.Series(cases, dtype=pl.String), verdict=pl.Series(verdicts))


def _measure_each_modality_alone(predictor: Predictor, test: Dataset) -> dict[Case, Measures]:
    whole = test.only("both")
    if not len(whole):
        return {}
    return {case: measure(whole.labels, predict(predictor, whole.only(case))) for case in CASES}


def _write_predictions(posts: pl.DataFrame, workspace: Workspace) -> None:
    posts.select("id", "label", "p_fake").write_parquet(workspace.predictions)
    names = {1: "fake", 0: "real"}
    predicted = (pl.col("p_fake") >= 0.5).cast(pl.Int8).replace_strict(names)
    posts.select(actual=pl.col("label").replace_strict(names), predicted=predicted).write_csv(workspace.confusion)
