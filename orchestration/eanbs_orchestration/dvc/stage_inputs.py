"""Keep DVC from recording a stage's outputs against inputs that did not produce them.

DVC hashes a stage's inputs after the stage has run. So a stage fails if its inputs change while it runs, and records
their fingerprint as it read them. If they differ from that record when DVC has finished, the runner reruns the stage.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.storage.changes import fingerprint, unchanged
from eanbs.storage.files import write_text
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file
from eanbs_orchestration.stages import Stage


@contextmanager
def unchanged_inputs(workspace: Workspace, stage: Stage, params: Params) -> Iterator[None]:
    """Fail if a stage's files change during the block, or if its parameters are no longer `params` at the end."""
    files = [workspace.root / name for name in dvc_file.listed_dependencies(workspace, stage.name)]
    with unchanged(files, f"the stage {stage.name} ran"):
        as_read = _users_inputs(workspace, stage, params)
        yield
    if _values(Params.load(workspace.params), stage) != _values(params, stage):
        raise EanbsError(
            f"{workspace.params} changed while the stage {stage.name} ran, so the result was discarded. Run this again."
        )
    write_text(_note(workspace, stage), as_read)


def first_with_changed_inputs(workspace: Workspace, stages: Sequence[Stage]) -> Stage | None:
    """Return the first stage whose inputs changed after it read them, and delete the earlier stages' input records."""
    params = Params.load(workspace.params)
    for stage in stages:
        if (note := _note(workspace, stage)).exists():
            if note.read_text(encoding="utf-8") != _users_inputs(workspace, stage, params):
                return stage
            note.unlink()
    return None


def _note(workspace: Workspace, stage: Stage) -> Path:
    return workspace.machine / f"{stage.name}.inputs"


def _users_inputs(workspace: Workspace, stage: Stage, params: Params) -> str:
    files = (workspace.root / name for name in dvc_file.listed_data(workspace, stage))
    return f"{fingerprint(*files)} {_values(params, stage)}"


def _values(params: Params, stage: Stage) -> list[object]:
    return [reduce(dict.__getitem__, key.split("."), params.model_dump()) for key in stage.params]
