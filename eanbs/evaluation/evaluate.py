"""The stage `evaluate`: score the test split with the trained model and its baselines, and report on them."""

from importlib.metadata import version
from pathlib import Path

import polars as pl

from eanbs.config import Params
from eanbs.curation.folds import is_learnt
from eanbs.curation.shards import Shards
from eanbs.encoders.frozen import best_device
from eanbs.evaluation.measures import measure
from eanbs.evaluation.mislabelled import find_mislabelled, write_mislabelled
from eanbs.evaluation.report import Report
from eanbs.evaluation.summary import measure_posts, summarise
from eanbs.metrics import HEADLINE, Estimate, Measures, Metrics
from eanbs.model.predictor import Predictor, weights_revision
from eanbs.post import CASES, Case, case_of
from eanbs.training import baselines
from eanbs.training.dataset import Dataset, Description, has
from eanbs.training.loop import predict
from eanbs.training.record import TrainingRecord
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
    record = TrainingRecord.load(workspace.model)
    metrics = summarise(posts, ("tfidf", "majority"), predictor.policy.verdict_precision, text_only)
    metrics.like_training = _estimate_like_training(metrics, record.held_out, params)
    metrics.new_event = record.new_event

    workspace.metrics.write_text(metrics.model_dump_json(indent=1), encoding="utf-8")
    _write_predictions(posts, workspace)
    mislabelled = find_mislabelled(pl.read_parquet(workspace.grouped), record.held_out)
    write_mislabelled(mislabelled, workspace.mislabelled)
    report = Report(
        posts=posts.filter(~pl.col("seen")),
        metrics=metrics,
        about=_describe_model(workspace, params, learnt),
        encoders=Description.load(workspace.features).encoders,
        thresholds=predictor.policy.thresholds(),
        protocol=params.split.protocol,
        parameters=_shown_parameters(params),
        hidden=_measure_each_modality_alone(predictor, test.where(~pl.col("seen"))),
        mislabelled=len(mislabelled),
    )
    report.write_card(workspace.model_card)
    report.write(workspace.report, Shards(workspace.images).image)
    summary = metrics.model_dump(include={"posts", *HEADLINE, "calibration_error", "conclusion", "text_only"})
    return {**summary, "new_event_auc": record.new_event and record.new_event.auc}


def _score(predictor: Predictor, test: Dataset) -> pl.DataFrame:
    """Add the columns `p_fake`, `familiar`, `verdict` and `case`, which says what the post came with."""
    p_fake = predict(predictor, test)
    margins = predict(predictor.familiarity, test, ngrams=False)
    thresholds = predictor.policy.thresholds()
    rows = []
    for (has_text, has_image), score, margin in zip(
        test.posts.select(has("text"), has("image")).rows(), p_fake, margins, strict=True
    ):
        read = case_of(has_text, has_image, predictor.blueprint.modalities)
        familiar = bool(read and margin >= 0)
        verdict = thresholds[read].verdict(score, familiar) if read else "review"
        rows.append((familiar, verdict, case_of(has_text, has_image)))
    columns = pl.DataFrame(rows, {"familiar": pl.Boolean, "verdict": pl.String, "case": pl.String}, orient="row")
    return test.posts.with_columns(*columns, p_fake=p_fake)


def _estimate_like_training(test: Metrics, held_out: pl.DataFrame, params: Params) -> Estimate:
    """Only a split by groups makes the test posts like the training posts. Otherwise the held-out posts stand in."""
    if params.split.protocol == "grouped":
        familiar, interval = test.familiar_share or 0, test.intervals.get("auc")
        return Estimate(method="test_split", posts=test.posts, auc=test.auc, range=interval, familiar_share=familiar)
    familiar = len(held_out.filter("familiar")) / max(len(held_out), 1)
    return Estimate(method="held_out", posts=len(held_out), auc=measure_posts(held_out).auc, familiar_share=familiar)


def _describe_model(workspace: Workspace, params: Params, learnt: pl.DataFrame) -> dict[str, str]:
    """Name the model and its data. The bundle gets a copy of this, so files are named without their folders."""
    first, last = learnt.select(first=pl.min("created_at"), last=pl.max("created_at")).row(0)
    return {
        "Model": f"weights {weights_revision(workspace.model)}, by eanbs {version('eanbs')}",
        "Sources": ", ".join((workspace.root / source.path).resolve().name for source in params.sources),
        "Learnt from": f"{len(learnt):,} posts" + (f", dated {first:%Y-%m-%d} to {last:%Y-%m-%d}" if first else ""),
    }


def _shown_parameters(params: Params) -> dict[str, object]:
    """List the parameters that shaped the model, by their dotted keys. The encoders' weights are named apart."""
    shown: dict[str, object] = {"seed": params.seed}
    for section in ("quality", "dedupe", "split", "text", "image", "model", "train"):
        shown |= {f"{section}.{key}": value for key, value in getattr(params, section).model_dump().items()}
    shown["split.file"] = params.split.file and Path(params.split.file).name
    shown["quality.placeholders"] = [Path(name).name for name in params.quality.placeholders]
    return {
        key: value for key, value in shown.items() if key not in ("text.encoder", "dedupe.encoder", "image.weights")
    }


def _measure_each_modality_alone(predictor: Predictor, test: Dataset) -> dict[Case, Measures]:
    whole = test.only("both")
    if not len(whole):
        return {}
    return {case: measure(whole.labels, predict(predictor, whole.only(case))) for case in CASES}


def _write_predictions(posts: pl.DataFrame, workspace: Workspace) -> None:
    posts.select("id", "label", "p_fake", "verdict", "familiar", "seen").write_parquet(workspace.predictions)
    names = {1: "fake", 0: "real"}
    predicted = (pl.col("p_fake") >= 0.5).cast(pl.Int8).replace_strict(names)
    actual = pl.col("label").replace_strict(names)
    posts.filter(~pl.col("seen")).select(actual=actual, predicted=predicted).write_csv(workspace.confusion)
