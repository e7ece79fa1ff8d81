"""Bring the pipeline up to date, and offer its model as a release."""

from collections.abc import Callable

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.nightly.releases import Release
from eanbs.workspace import Workspace
from eanbs_orchestration import runner, workspaces


def retrain_and_release(workspace: Workspace, on_line: Callable[[str], None] | None = None) -> Release:
    from eanbs.nightly import gate  # It imports torch, which Dagster's UI need not wait for.

    workspaces.refresh(workspace, read_sources=True)
    if not runner.reproduce(workspace, None, on_line):
        raise EanbsError("Not released: the pipeline failed.")
    with runner.locked(workspace, "run"):
        return gate.release(workspace, Params.load(workspace.params))
