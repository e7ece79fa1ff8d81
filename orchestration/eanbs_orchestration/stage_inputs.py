"""Keep DVC from recording a result beside inputs that did not make it.

DVC hashes a stage's inputs after the stage has run. So a stage fails if they changed under it, and leaves a receipt by
which the next run notices a change in the moment between the stage's end and DVC's look.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.files import write_text
from eanbs.fingerprints import fingerprint, list_files, unchanged
from eanbs.workspace import Workspace
from eanbs_orchestration import dvc_file
from eanbs_orchestration.stages import Stage, stages_of

_HASHING_SECONDS = 600
"""DVC has hashed a stage's inputs at most this long after the stage's end. It notices any later change itself."""


@contextmanager
def steady_inputs(workspace: Workspace, stage: Stage, params: Params) -> Iterator[None]:
    """Fail if a stage's files change during the block, or if its parameters are no longer `params` at the end."""
    files = [workspace.root / name for name in dvc_file.listed_dependencies(workspace, stage.name)]
    with unchanged(files, f"the stage {stage.name} ran"):
        receipt = {"inputs": _users_inputs(workspace, stage, params)}
        yield
        write_text(_receipt(workspace, stage), json.dumps(receipt | {"ended": time.time()}))
    if _values(Params.load(workspace.params), stage) != _values(params, stage):
        raise EanbsError(
            f"{workspace.params} changed while the stage {stage.name} ran, so the result was discarded. Run this again."
        )


def doubtful_stages(workspace: Workspace) -> list[str]:
    """List the stages whose inputs changed so soon after they ended that dvc.lock may name the new ones."""
    params = Params.load(workspace.params)
    doubtful = []
    for stage in stages_of(params):
        if (path := _receipt(workspace, stage)).exists():
            receipt = json.loads(path.read_bytes())
            files = list_files([workspace.params, *_users_files(workspace, stage)])
            deadline = receipt["ended"] + _HASHING_SECONDS
            changed_soon = any(receipt["ended"] <= status.st_ctime + 1 <= deadline for _, _, status in files)
            if changed_soon and receipt["inputs"] != _users_inputs(workspace, stage, params):
                doubtful.append(stage.name)
    return doubtful


def drop_receipts(workspace: Workspace, keep: list[str]) -> None:
    """Forget the receipts that have been checked since DVC ended."""
    for path in (workspace.root / dvc_file.LINKS).glob("*.receipt"):
        if path.stem not in keep:
            path.unlink()


def _receipt(workspace: Workspace, stage: Stage) -> Path:
    return workspace.root / dvc_file.LINKS / f"{stage.name}.receipt"


def _users_inputs(workspace: Workspace, stage: Stage, params: Params) -> str:
    return f"{fingerprint(list_files(_users_files(workspace, stage)))} {_values(params, stage)}"


def _users_files(workspace: Workspace, stage: Stage) -> list[Path]:
    return [workspace.root / name for name in dvc_file.listed_data(workspace, stage)]


def _values(params: Params, stage: Stage) -> list[object]:
    return [reduce(dict.__getitem__, key.split("."), params.model_dump()) for key in stage.params]
