"""Workflows that first bring the pipeline up to date. Imports are lazy, since Dagster's UI needs no torch."""

from collections.abc import Sequence
from pathlib import Path

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.operations.releases import Release
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import runner


def retrain_and_release(workspace: Workspace, on_line: runner.OnLine = None, new_sample: bool = False) -> Release:
    if not runner.bring_up_to_date(workspace, None, on_line, new_sample):
        raise EanbsError("Not released: the pipeline failed.")
    return release_model(workspace)


def release_model(workspace: Workspace) -> Release:
    from eanbs.operations import gate

    with workspace.lock("run"):
        return gate.release(workspace, Params.load(workspace.params))


def prepare_and_compare(
    workspace: Workspace,
    models: Sequence[str],
    seeds: Sequence[int],
    studies: Sequence[str],
    base: Path,
    on_line: runner.OnLine = None,
) -> None:
    """Run the stages up to `features`, and then the comparison. Model files are resolved relative to `base`."""
    from eanbs.compare import comparison, plan

    params = Params.load(workspace.params)
    chosen = plan.Plan.of(models, seeds or [params.seed], studies, base)
    if not runner.bring_up_to_date(workspace, "features", on_line):
        raise EanbsError("Nothing was compared: the pipeline failed.")
    with workspace.lock("run"):  # A retraining waits, since it would replace the features.
        comparison.compare(workspace, Params.load(workspace.params), chosen)
