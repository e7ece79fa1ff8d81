"""The stage `evaluate`: score the test split with the exported bundle, and report on it."""

import polars as pl

from eanbs.config import Params
from eanbs.curation.parquet import read_parquet
from eanbs.curation.shards import Shards
from eanbs.evaluation.mislabelled import find_mislabelled, write_mislabelled
from eanbs.evaluation.workspace_report import report_on_test_split
from eanbs.training.record import out_of_fold_posts
from eanbs.workspace import Summary, Workspace


def run(workspace: Workspace, params: Params) -> Summary:
    report, scored = report_on_test_split(workspace.bundle, workspace, params)
    metrics, held_out = report.metrics, out_of_fold_posts(workspace.model)
    workspace.metrics.write_text(metrics.model_dump_json(indent=1), encoding="utf-8")
    scored.select("id", "label", "p_fake", "verdict", "familiar", "seen").write_parquet(workspace.predictions)
    _write_confusion(report.posts, workspace)
    write_mislabelled(find_mislabelled(read_parquet(workspace.grouped), held_out), workspace.mislabelled)
    report.write_card(workspace.model_card)
    report.write(workspace.report, Shards(workspace.images).image)
    # DVC shows this summary as the workspace's metrics.
    return {
        **metrics.model_dump(include={"posts", "auc", "average_precision", "accuracy", "conclusion"}),
        "precision_at_budget": metrics.at_budget and metrics.at_budget.precision,
        "tfidf_auc": metrics.baselines["tfidf"].auc,
        "new_event_auc": metrics.new_event and metrics.new_event.auc,
    }


def _write_confusion(posts: pl.DataFrame, workspace: Workspace) -> None:
    names = {1: "fake", 0: "real"}
    predicted = (pl.col("p_fake") >= 0.5).cast(pl.Int8).replace_strict(names)
    posts.select(actual=pl.col("label").replace_strict(names), predicted=predicted).write_csv(workspace.confusion)
