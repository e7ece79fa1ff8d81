"""Describe a workspace's state, for `eanbs status`."""

import json

from filelock import Timeout

from eanbs.bundle import MANIFEST, model_id
from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.operations.arrivals import days_in
from eanbs.operations.releases import Releases
from eanbs.operations.status import StatusLines, describe_bundle
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_setup
from eanbs_orchestration.dvc.marks import desks_of
from eanbs_orchestration.dvc.runner import count_fresh
from eanbs_orchestration.stages import stages_of
from eanbs_orchestration.summaries import sentence


def describe_workspace(workspace: Workspace) -> StatusLines:
    params = Params.load(workspace.params)
    lines = {"Workspace": f"it learns from {', '.join(source.path for source in params.sources)}"}
    if (split := workspace.summary("split")).exists():
        lines["Posts"] = sentence("split", json.loads(split.read_bytes()))
    lines["Stale"] = _stale(workspace, params)
    if (workspace.bundle / MANIFEST).is_file():
        lines |= describe_bundle(workspace.bundle)
    lines["Release"] = _release(workspace)
    if days := days_in(workspace.scores):
        lines["Scored days"] = f"{len(days):,}, the last {days[0]}"
    if desks := desks_of(workspace, params):
        lines["Desks"] = ", ".join(str(desk.folder) for desk in desks.values())
    return lines


def _stale(workspace: Workspace, params: Params) -> str:
    stages = stages_of(params)
    try:
        with workspace.lock("run", wait=False):
            dvc_setup.prepare_machine(workspace)
            stale = [stage.name for stage in stages[count_fresh(workspace, stages) :]]
    except Timeout:
        return "unknown, since the pipeline is running"
    except EanbsError as error:
        return f"unknown. {error}"
    return f"{', '.join(stale)}. Run: eanbs run {workspace.root}" if stale else "nothing"


def _release(workspace: Workspace) -> str:
    releases = Releases(workspace)
    if not (current := releases.current()):
        return f"none yet. Make one with: eanbs release {workspace.root}"
    is_another = (workspace.bundle / MANIFEST).is_file() and model_id(workspace.bundle) not in current.name
    return f"{current.name} is in use, of {len(releases.all())}{'. It is not the bundle above' if is_another else ''}"
