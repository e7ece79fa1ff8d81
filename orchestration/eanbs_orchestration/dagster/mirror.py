"""Sync Dagster's event log with the workspace, which DVC and the command line also change.

Dagster marks an asset as unsynced if an input's data version differs from the one in its last materialization. So each
stage has an upstream asset for its inputs, whose data version changes when DVC would rerun the stage.
"""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import dagster as dg

from eanbs.bundle import MANIFEST, model_id
from eanbs.operations.releases import Releases
from eanbs_orchestration.dagster import results
from eanbs_orchestration.dagster.scope import Scope
from eanbs_orchestration.dvc.dvc_file import locked_outputs
from eanbs_orchestration.stages import RELATIVE, STAGES, Stage

_VERSION = "dagster/data_version"
"""Dagster's internal tag, as are those in `_materialise`. No public API sets a runless event's input data versions."""


def record_stale(instance: dg.DagsterInstance, scope: Scope, stages: Sequence[Stage]) -> None:
    for stage in stages:
        inputs = scope.inputs_key(stage)
        if _recorded_input(instance, scope.key(stage.name), inputs) == _version(instance, inputs):
            _materialise(instance, inputs, uuid4().hex, {}, {})


def record_finished(instance: dg.DagsterInstance, scope: Scope, stages: Sequence[Stage]) -> None:
    """Record runless materializations for the pipeline's leading stages, which DVC reports as up to date."""
    workspace, hashes = scope.workspace, locked_outputs(scope.workspace)
    upstream: dict[dg.AssetKey, str] = {}
    for stage in stages:
        asset = scope.key(stage.name)
        inputs = scope.inputs_key(stage)
        version = results.stage_version(stage, hashes)
        has_same_upstream = all(_recorded_input(instance, asset, key) == each for key, each in upstream.items())
        recorded = _recorded_input(instance, asset, inputs)
        if not recorded or not has_same_upstream or _version(instance, asset) != version:
            keys = [inputs, *(dep.asset_key for dep in scope.deps_of(stage))]
            made_from = upstream | {key: _version(instance, key) for key in keys}
            _materialise(instance, asset, version, made_from, results.stage_figures(workspace, stage))
            if RELATIVE.validation in stage.outputs:
                _record_checks(instance, scope, stage)
        elif recorded != _version(instance, inputs):  # A change was undone.
            _materialise(instance, inputs, recorded, {}, {})
        upstream = {asset: version}


def record_release(instance: dg.DagsterInstance, scope: Scope) -> None:
    """Record the current release. Its asset is unsynced if the workspace's model was never released."""
    workspace, releases = scope.workspace, Releases(scope.workspace)
    last_stage, release = scope.key(STAGES[-1].name), scope.key("release")
    if not (current := releases.current()):
        return
    is_released = (workspace.bundle / MANIFEST).exists() and releases.find(model_id(workspace.bundle))
    finished = _version(instance, last_stage)
    names_another = _version(instance, release) != current.name
    if names_another or (is_released and _recorded_input(instance, release, last_stage) != finished):
        made_from = {last_stage: finished if is_released else "earlier"}
        _materialise(instance, release, current.name, made_from, results.release_figures(current))


def _record_checks(instance: dg.DagsterInstance, scope: Scope, stage: Stage) -> None:
    for name, passed, details in results.check_results(scope.workspace):
        evaluation = dg.AssetCheckEvaluation(scope.key(stage.name), name, passed, details, blocking=True)
        instance.report_runless_asset_event(evaluation)


def _tags(instance: dg.DagsterInstance, asset: dg.AssetKey) -> dict[str, str]:
    event = instance.get_latest_materialization_event(asset)
    return dict(event.asset_materialization.tags or {}) if event and event.asset_materialization else {}


def _recorded_input(instance: dg.DagsterInstance, asset: dg.AssetKey, input: dg.AssetKey) -> str | None:
    return _tags(instance, asset).get(_input_tag(input))


def _input_tag(key: dg.AssetKey) -> str:
    return f"dagster/input_data_version/{key.to_user_string()}"


def _version(instance: dg.DagsterInstance, key: dg.AssetKey) -> str:
    return _tags(instance, key).get(_VERSION, "INITIAL")


def _materialise(
    instance: dg.DagsterInstance,
    asset: dg.AssetKey,
    version: str,
    made_from: dict[dg.AssetKey, str],
    figures: dict[str, Any],
) -> None:
    tags = {
        _VERSION: version,
        "dagster/data_version_is_user_provided": "true",
        "dagster/code_version": "outside",  # Without one, Dagster ignores the inputs' versions.
        **{_input_tag(key): each for key, each in made_from.items()},
        **{f"dagster/input_event_pointer/{key.to_user_string()}": "NULL" for key in made_from},
    }
    description = "This is the workspace's state. It was not made by a run of this asset."
    instance.report_runless_asset_event(dg.AssetMaterialization(asset, description, figures, tags=tags))
