import json
import shutil
import signal

import dagster as dg
import polars as pl
import psutil

from eanbs_orchestration.definitions import for_workspace
from eanbs_orchestration.stages import STAGES
from tests.helpers import text_posts, write_table
from tests.system.commands import BIN, background, eanbs, init, set_params, stages_run, stale, wait_for


def execute(folder, job, **options):
    return for_workspace(folder).resolve_job_def(job).execute_in_process(raise_on_error=False, **options)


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
    assert shown["average_precision"].value == metrics["average_precision"]


def test_two_workspaces_join_a_code_location_with_its_own_executor_io_manager_and_train(
    workspace, tmp_path, posts, networks
):
    table, stored = tmp_path / "labels/posts.csv", {}
    shutil.copytree(posts.parent, table.parent)
    new = init(tmp_path / "new", table, networks)
    for folder in (workspace, new):
        (folder / "inbox").mkdir()

    class Memory(dg.IOManager):
        def handle_output(self, context, obj):
            stored[context.asset_key] = obj

        def load_input(self, context):
            return stored[context.asset_key]

    @dg.asset
    def labelled():
        pl.read_csv(posts).head(110).write_csv(table)
        return 110

    @dg.asset(deps=[["a", "export"]])
    def train(labelled):
        return labelled, (new / "bundle/manifest.json").is_file()

    job = dg.define_asset_job("own", dg.AssetSelection.assets("train").upstream())
    own = dg.Definitions(
        [labelled, train], jobs=[job], resources={"io_manager": Memory()}, executor=dg.multiprocess_executor
    )
    merged = dg.Definitions.merge(own, for_workspace(new, "a", [labelled]), for_workspace(workspace, prefix="b"))
    dg.Definitions.validate_loadable(merged)
    assert {"a_new_labels", "b_new_labels"} <= {sensor.name for sensor in merged.sensors}
    result = merged.resolve_job_def("own").execute_in_process()
    assert stored == {dg.AssetKey("labelled"): 110, dg.AssetKey("train"): (110, True)}
    assert result.asset_materializations_for_node("a__ingest")[0].metadata["rows"].value == 110


def test_an_experiment_keeps_the_sample_of_the_inbox_until_a_new_one_is_asked_for(workspace):
    write_table(workspace / "inbox/2030-01-31/posts.csv", text_posts(5, seed=9))
    assert stages_run(eanbs("run", workspace, "--until", "ingest")) == []
    assert stages_run(eanbs("run", workspace, "--until", "ingest", "--new-sample")) == ["ingest"]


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
