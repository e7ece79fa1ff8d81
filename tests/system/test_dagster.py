import json
import signal

import dagster as dg
import polars as pl
import psutil

from eanbs.workspace import Workspace
from eanbs_orchestration.definitions import definitions
from eanbs_orchestration.stages import STAGES
from tests.system.commands import BIN, background, init, set_params, stale, wait_for


def execute(folder, job, **options):
    return definitions(Workspace(folder)).resolve_job_def(job).execute_in_process(raise_on_error=False, **options)


def test_after_dvc_dagster_recomputes_nothing_and_runs_its_other_jobs(workspace, posts):
    result = execute(workspace, "pipeline")
    assert result.success
    metadata = {stage.name: result.asset_materializations_for_node(stage.name)[0].metadata for stage in STAGES}
    assert not any(each["recomputed"].value for each in metadata.values())
    assert metadata["ingest"]["rows"].value == 120
    assert all(check.passed for check in result.get_asset_check_evaluations())

    assert execute(workspace, "score_posts", run_config={"ops": {"score": {"config": {"posts": str(posts)}}}}).success
    assert len(pl.read_parquet(workspace / "scores/scores.parquet")) == 120

    assert execute(workspace, "compare", run_config={"ops": {"experiments": {"config": {"models": ["eann"]}}}}).success
    assert pl.read_csv(workspace / "reports/compare/results.csv")["model"].to_list() == ["eann"]
    assert stale(workspace) == []


def test_materialising_export_alone_also_shows_the_new_models_figures(workspace):
    set_params(workspace, {"train.learning_rate": 0.002})
    with dg.DagsterInstance.ephemeral() as instance:
        assert execute(workspace, "pipeline", asset_selection=[dg.AssetKey("evaluate")], instance=instance).success
        shown = instance.get_latest_materialization_event(dg.AssetKey("evaluate")).asset_materialization.metadata
    metrics = json.loads((workspace / "reports/metrics.json").read_text())
    assert shown["calibration_error"].value == metrics["calibration_error"]


def test_a_failed_check_blocks_training(tmp_path, one_sided, networks):
    folder = init(tmp_path / "work", one_sided, networks)
    result = execute(folder, "pipeline")
    assert not result.success
    (failed,) = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert (failed.check_name, failed.metadata["ids"].value[0]) == ("both_labels", "p60")
    assert not execute(folder, "pipeline", asset_selection=[dg.AssetKey("train")]).success
    assert not (folder / "artifacts/features").exists()


def test_an_interrupt_ends_the_running_stage(workspace, tmp_path):
    set_params(workspace, {"train.epochs": 9999, "train.patience": 9999})
    command = [BIN / "dagster", "asset", "materialize", "-m", "eanbs_orchestration.definitions", "--select", "train"]
    with background(*command, log=tmp_path / "log", cwd=workspace) as process:
        wait_for(lambda: "Epoch 1" in (tmp_path / "log").read_text(), pause=0.1)
        started = [each for each in psutil.Process(process.pid).children(recursive=True) if "train" in each.cmdline()]
        process.send_signal(signal.SIGINT)
        process.wait(60)
        assert started
        assert all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in started)
