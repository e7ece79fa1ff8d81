"""Dagster's entry point, for the workspace in EANBS_WORKSPACE or else the current folder."""

import os
from pathlib import Path

import dagster as dg

from eanbs.workspace import Workspace
from eanbs_orchestration.assets import input_assets, stage_assets
from eanbs_orchestration.jobs import comparison_job, scoring_job
from eanbs_orchestration.layout import Layout
from eanbs_orchestration.operations import nightly_definitions
from eanbs_orchestration.stages import GENERATE, RELATIVE
from eanbs_orchestration.state_sensor import state_sensor


class _FilesOfTheirOwn(dg.IOManager):
    """Steps write their own files, and hand nothing on. So Dagster stores nothing, and can resume at any step."""

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        pass

    def load_input(self, context: dg.InputContext) -> None:
        pass


def definitions(workspace: Workspace) -> dg.Definitions:
    """All assets are in one group, since Dagster collapses several, and then hides which assets are unsynced."""
    layout = Layout.of(workspace)
    assets = stage_assets(workspace, layout.stages)
    example = str(RELATIVE.demo_data / "new_posts.csv") if GENERATE in layout.stages else "new_posts.csv"
    pipeline = dg.Definitions(
        assets=[*input_assets(layout.stages), *assets],
        jobs=[
            dg.define_asset_job("pipeline", assets, description="Every stage, as `dvc repro` runs them."),
            scoring_job(workspace, example),
            comparison_job(workspace),
        ],
        sensors=[state_sensor(workspace, layout)],
        executor=dg.in_process_executor,
        resources={"io_manager": _FilesOfTheirOwn()},
    )
    # Without an inbox, opening Dagster starts no run, and "Materialize all" asks for no partition.
    if not layout.first_day:
        return pipeline
    return dg.Definitions.merge(pipeline, nightly_definitions(workspace, layout, assets))


@dg.definitions
def defs() -> dg.Definitions:
    return definitions(Workspace(Path(os.environ.get("EANBS_WORKSPACE", ".")).resolve()))
