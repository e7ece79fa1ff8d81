"""Track which output paths the pipeline owns, since DVC deletes whatever is at an output path."""

from collections.abc import Iterable
from pathlib import Path

from eanbs.errors import EanbsError
from eanbs.storage.files import write_text
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file
from eanbs_orchestration.stages import Stage


def require_own_outputs(workspace: Workspace, stages: Iterable[Stage]) -> None:
    own = _claimed(workspace) | dvc_file.locked_outputs(workspace).keys()
    for output in (output for stage in stages for output in stage.all_outputs):
        if str(output) not in own and (path := workspace.root / output).exists():
            raise EanbsError(f"eanbs did not write {path}, and would replace it. Move it, or use another workspace.")


def claim_outputs(workspace: Workspace, outputs: Iterable[Path]) -> None:
    """Record outputs as ours before a stage writes them, so that partial files left by a kill are known to be ours."""
    claimed = _claimed(workspace) | set(map(str, outputs))
    write_text(_record(workspace), "".join(f"{name}\n" for name in sorted(claimed)))


def _claimed(workspace: Workspace) -> set[str]:
    if _record(workspace).exists():
        return set(_record(workspace).read_text(encoding="utf-8").splitlines())
    # A clone, or a workspace of an earlier version, has no record. Fall back on the outputs in its dvc.yaml.
    stages = dvc_file.load_stages(workspace)
    return {output for stage in stages.values() for output in dvc_file.outputs_of(stage)}


def _record(workspace: Workspace) -> Path:
    return workspace.machine / "outputs"
