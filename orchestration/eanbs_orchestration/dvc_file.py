"""Write dvc.yaml from the stage table."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from eanbs.config import Params
from eanbs.data.locations import is_remote
from eanbs.data.sources import Reader, Survey
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace
from eanbs_orchestration.stages import COMMON_CODE, HERE, STAGES, Stage, stages_of

LINKS = ".eanbs"
"""Holds links to the installed code, so that dvc.yaml names no path of one machine."""

_HEADER = "# Written by eanbs from its stage table. Edit params.yaml instead.\n"

_PLOTS = [
    {
        "loss": {
            "x": "step",
            "x_label": "epochs, network after network",
            "y": {str(HERE.loss): ["train_loss", "val_loss"]},
            "y_label": "cross-entropy",
        }
    },
    {"confusion": {"template": "confusion", "x": "actual", "y": {str(HERE.confusion): "predicted"}}},
]


def is_checkout(workspace: Workspace) -> bool:
    """The repository's root is a workspace that holds the code itself."""
    return (workspace.root / "orchestration/eanbs_orchestration").is_dir()


def survey_sources(workspace: Workspace, params: Params) -> dict[Reader, Survey]:
    """Of every source but the demo's, which the pipeline makes itself."""
    sources = [each for each in params.sources if not (params.demo and Path(each.path).is_relative_to(HERE.demo_data))]
    readers = [Reader(source, workspace.root, labelled=True) for source in sources]
    return {reader: reader.survey() for reader in readers}


def pipeline(workspace: Workspace, params: Params, surveys: dict[Reader, Survey]) -> dict[str, Any]:
    def files(*names: str | None) -> list[str]:
        """Hub names are not files."""
        return [name for name in names if name and (workspace.root / name).resolve().exists()]

    encoders = files(params.text.encoder, params.image.weights)
    placeholders = files(*params.quality.placeholders)
    data = [
        portable(path, workspace) for reader, survey in surveys.items() for path in _data(reader, survey, workspace)
    ]
    outside = {
        "ingest": [*([str(HERE.demo_data)] if params.demo else []), *dict.fromkeys(data), *files(params.split.file)],
        "quality": placeholders,
        "dedupe": files(params.dedupe.encoder),
        "features": encoders,
        "export": list(dict.fromkeys(encoders + placeholders + files(params.dedupe.encoder))),
    }
    checkout = is_checkout(workspace)
    stages = {stage.name: _entry(stage, outside.get(stage.name, []), checkout) for stage in stages_of(params)}
    return {"stages": stages, "metrics": [str(HERE.metrics)], "plots": _PLOTS}


def image_folders(workspace: Workspace) -> list[Path]:
    """Those that the sources named when dvc.yaml was last written."""
    listed = yaml.safe_load((workspace.root / "dvc.yaml").read_bytes())["stages"]["ingest"]["deps"]
    return [
        workspace.root / name
        for name in set(listed) - set(_code(STAGES[0], is_checkout(workspace)))
        if (workspace.root / name).is_dir()
    ]


def render(document: dict[str, Any]) -> str:
    return _HEADER + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=200)


def _code(stage: Stage, checkout: bool) -> list[str]:
    code = [*COMMON_CODE, *stage.code]
    if checkout:
        return [f"export/{path}" if path.startswith("eanbs_export") else path for path in code]
    return [f"{LINKS}/{path}" for path in code]


def _entry(stage: Stage, outside: list[str], checkout: bool) -> dict[str, Any]:
    code = _code(stage, checkout)
    return {
        "desc": stage.description,
        # So that `dvc repro` works without an activated environment.
        "cmd": f'PATH="{".venv" if checkout else LINKS}/bin:$PATH" eanbs stage {stage.name}',
        "deps": [*(path.replace("${", "\\${") for path in outside), *map(str, stage.inputs), *code],
        **({"params": list(stage.params)} if stage.params else {}),
        "outs": list(map(str, stage.all_outputs)),
    }


def _data(reader: Reader, survey: Survey, workspace: Workspace) -> Iterable[Path]:
    """The tables, and the fewest folders that hold their images but not the workspace."""
    if is_remote(reader.path) or is_remote(reader.root.folder):
        raise EanbsError("Training reads local files. Copy the posts and their images here first.")
    folders = set()
    for folder in survey.image_folders:
        if workspace.root.is_relative_to(folder):
            raise EanbsError(
                f"The workspace {workspace.root} is inside the image folder {folder}, so DVC could not tell its "
                "outputs from the data. Put it outside that folder."
            )
        below_root = [each for each in (folder, *folder.parents) if reader.root.folder in each.parents] or [folder]
        folders.add([each for each in below_root if not workspace.root.is_relative_to(each)][-1])
    outermost = [folder for folder in folders if not folders.intersection(folder.parents)]
    return [*reader.tables(), *sorted(outermost)]


def portable(path: Path, workspace: Workspace) -> str:
    """Relative if it lies in or beside the workspace, so that the two can move together."""
    path = path.parent.resolve() / path.name if path.is_file() else path.resolve()
    near = path.is_relative_to(workspace.root.parent) and workspace.root.parent != Path(path.anchor)
    return os.path.relpath(path, workspace.root) if near else str(path)
