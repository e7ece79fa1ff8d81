"""The sensor that marks an asset as unsynced when DVC would rerun it, and records what was run outside Dagster."""

import json
import subprocess
from collections.abc import Sequence

import dagster as dg
from filelock import Timeout

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.storage.changes import fingerprint
from eanbs.workspace import Workspace
from eanbs_orchestration.dagster import mirror
from eanbs_orchestration.dagster.scope import Scope
from eanbs_orchestration.dagster.structure import Structure
from eanbs_orchestration.dvc import dvc_file, dvc_setup
from eanbs_orchestration.dvc.runner import count_fresh
from eanbs_orchestration.stages import Stage

_STATUS_SECONDS = 45
"""The timeout of `dvc status`. Dagster ends a tick after 60 s, and DVC caches its hashes, so a later tick resumes."""


def state_sensor(scope: Scope, structure: Structure) -> dg.SensorDefinition:
    workspace = scope.workspace
    keys = {scope.key("release"), *(scope.key(stage.name) for stage in structure.stages)}

    @dg.sensor(
        name=scope.name("workspace_state"), default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=10
    )
    def workspace_state(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Shows which stages are stale, and what was run or rolled back outside Dagster. It starts no run."""
        running = context.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
        if any(keys & _planned(context.instance, run) for run in running):
            return dg.SensorResult(skip_reason="Waiting for a run to finish.")
        try:
            if structure.first_day:
                mirror.record_release(context.instance, scope)
            with workspace.lock("run", wait=False):
                files, fresh = _count_fresh(workspace, structure.stages, context.cursor)
                mirror.record_finished(context.instance, scope, structure.stages[:fresh])
                mirror.record_stale(context.instance, scope, structure.stages[fresh:])
        except (Timeout, subprocess.TimeoutExpired):
            return dg.SensorResult(skip_reason="Waiting for DVC.")
        except EanbsError as error:
            mirror.record_stale(context.instance, scope, structure.stages)
            return dg.SensorResult(skip_reason=str(error))
        stale = ", ".join(stage.name for stage in structure.stages[fresh:]) or "none"
        return dg.SensorResult(skip_reason=f"Stale stages: {stale}.", cursor=json.dumps([files, fresh]))

    return workspace_state


def _planned(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[dg.AssetKey | None]:
    """Return the assets that a run plans to materialize. A user's job may include ours, which only its log shows."""
    events = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    return {event.get_dagster_event().asset_key for event in events}


def _count_fresh(workspace: Workspace, stages: Sequence[Stage], cursor: str | None) -> tuple[str, int]:
    """Return a fingerprint of the pipeline's files, and the number of stages before the first stale one.

    `dvc status` runs only if the fingerprint differs from the one in the sensor cursor.
    """
    tables = dvc_setup.source_tables(workspace, Params.load(workspace.params))
    entries = dvc_file.load_stages(workspace).values()
    names = {dvc_file.unescaped(name) for entry in entries for name in (*entry["deps"], *dvc_file.outputs_of(entry))}
    paths = {*tables, *(workspace.root / name for name in (*names, "params.yaml", "dvc.yaml", "dvc.lock"))}
    files = fingerprint(*paths)
    if cursor and json.loads(cursor)[0] == files:
        return files, json.loads(cursor)[1]
    return files, count_fresh(workspace, stages, _STATUS_SECONDS)
