"""Ask DVC which stages are stale."""

import json
import subprocess
from collections.abc import Sequence

from eanbs.config import Params
from eanbs.desk.storage.folder import MARKS_TABLE
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace
from eanbs_orchestration import dvc_file, dvc_setup
from eanbs_orchestration.marks import desks_of
from eanbs_orchestration.runner import DVC, release_dead_claims
from eanbs_orchestration.stages import MARKS, Stage


def count_fresh(workspace: Workspace, stages: Sequence[Stage], seconds: float | None = None) -> int:
    """Count the stages before the first stale one. The caller holds the lock `run`."""
    release_dead_claims(workspace)
    command = [*DVC, "status", "--json"]
    result = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True, timeout=seconds)
    if result.returncode:
        raise EanbsError(f"dvc status failed: {result.stderr.strip()[-300:]}")
    stale = list(json.loads(result.stdout))
    # DVC cannot know of a table that has joined a folder, or of a desk that was made, since dvc.yaml was written.
    params = Params.load(workspace.params)
    desks = (desk.folder / MARKS_TABLE for desk in desks_of(workspace, params).values())
    tables = {dvc_file.portable(each, workspace) for each in (*dvc_setup.source_tables(workspace, params), *desks)}
    if MARKS in stale or tables.difference(
        dvc_file.listed_data(workspace), dvc_file.listed_dependencies(workspace, MARKS)
    ):
        stale.append("ingest")
    return next((position for position, stage in enumerate(stages) if stage.name in stale), len(stages))
