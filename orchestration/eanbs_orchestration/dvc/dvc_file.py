"""Write dvc.yaml from the stage table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import yaml

from eanbs.config import Params, Source
from eanbs.desk.storage.folder import MARKS_TABLE, Desk
from eanbs.errors import EanbsError
from eanbs.sources import forgotten
from eanbs.sources.files.locations import is_remote, locate
from eanbs.sources.reader import FOR_FEED, Reader
from eanbs.sources.survey import Survey
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc.marks import desks_of
from eanbs_orchestration.stages import MARKS, RELATIVE, STAGES, Stage, stages_of

LINKS = str(RELATIVE.machine)
"""The folder of symlinks to the installed code, which keep machine-specific paths out of dvc.yaml."""
DATA_LINKS = f"{LINKS}/data"
"""The folder of symlinks to external image folders, since .dvcignore applies only inside the workspace."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HEADER = "# Written by eanbs from its stage table. Edit params.yaml instead.\n"

_PLOTS = [
    {
        "loss": {
            "x": "step",
            "x_label": "epochs, network after network",
            "y": {str(RELATIVE.loss): ["train_loss", "val_loss"]},
            "y_label": "cross-entropy",
        }
    },
    {"confusion": {"template": "confusion", "x": "actual", "y": {str(RELATIVE.confusion): "predicted"}}},
]


def is_checkout(workspace: Workspace) -> bool:
    """Tell whether this is the repository's root, which is a workspace that holds the code itself."""
    return (workspace.root / "orchestration/eanbs_orchestration").is_dir()


def load(workspace: Workspace) -> dict[str, Any] | None:
    path = workspace.root / "dvc.yaml"
    return yaml.load(path.read_bytes(), _LOADER) if path.exists() else None


def load_stages(workspace: Workspace) -> dict[str, Any]:
    return dict((load(workspace) or {}).get("stages", {}))


def data_dependencies(workspace: Workspace, params: Params, surveys: Sequence[Survey]) -> list[str]:
    """List what the stage `ingest` reads: the tables, the folders of tables or labelled images, and the split file."""
    demo = [str(RELATIVE.demo_data)] if params.demo else []
    desks = [desk.folder for desk in desks_of(workspace, params).values()]
    paths = (path for survey in surveys for path in _source_paths(survey, workspace, desks))
    sources = [portable(path, workspace) for path in paths if not path.is_relative_to(workspace.marks)]
    feed = [portable(table, workspace) for reader in feed_readers(workspace, params) for table in reader.tables]
    return [*demo, *dict.fromkeys(sources + feed), *_existing_files(workspace, params.split.file, forgotten.FILE)]


def feed_readers(workspace: Workspace, params: Params) -> list[Reader]:
    """Open the tables that `feed` names, and the samples of the inbox's latest days."""
    days = [Source(path=str(table)) for table in sorted(workspace.recent_days.glob("*.parquet"))]
    return [Reader(_from_anywhere(source, workspace), Path(), FOR_FEED) for source in (*params.feed, *days)]


def _from_anywhere(source: Source, workspace: Workspace) -> Source:
    """Make a source's paths absolute and normalize `..`, which may pass through a workspace that does not exist yet."""
    paths = {name: locate(path, workspace.root) for name in ("path", "images") if (path := getattr(source, name))}
    if any(map(is_remote, paths.values())):
        raise EanbsError("Training reads local files. Copy the sample of the feed here first.")
    return source.model_copy(update={name: os.path.normpath(path) for name, path in paths.items()})


def listed_dependencies(workspace: Workspace, stage: str) -> list[str]:
    """List the files on which a stage depended when dvc.yaml was last written."""
    entry = load_stages(workspace).get(stage, {})
    return [_behind_link(unescaped(path)) for path in entry.get("deps", [])]


def _escaped(path: str) -> str:
    """Escape `${`, which DVC would read as the start of an interpolation."""
    return path.replace("${", "\\${")


def unescaped(path: str) -> str:
    return path.replace("\\${", "${")


def link_to(path: str, workspace: Workspace) -> str | None:
    """Return the symlink through which DVC reaches a folder outside the workspace, or None for any other path."""
    if not path.startswith(("/", "../")) or not (workspace.root / path).resolve().is_dir():
        return None
    name = quote(path, safe="")
    return f"{DATA_LINKS}/{name}" if len(name) < 230 else None


def _behind_link(path: str) -> str:
    return unquote(path.removeprefix(f"{DATA_LINKS}/")) if path.startswith(f"{DATA_LINKS}/") else path


def listed_data(workspace: Workspace, stage: Stage = STAGES[0]) -> list[str]:
    """List the user's own files among a stage's dependencies, by default the data that `ingest` reads."""
    code_folders = ("eanbs/", "export/") if is_checkout(workspace) else f"{LINKS}/"
    listed, inputs = listed_dependencies(workspace, stage.name), (*stage.inputs, RELATIVE.marks)
    return [path for path in listed if not path.startswith(code_folders) and Path(path) not in inputs]


def locked_outputs(workspace: Workspace) -> dict[str, str]:
    """Return the hash of each output of the last successful runs, by path."""
    stages = load_lock(workspace).get("stages", {})
    return {out["path"]: out["md5"] for stage in stages.values() for out in stage.get("outs", [])}


def load_lock(workspace: Workspace) -> dict[str, Any]:
    """Read dvc.lock, or return {} if it is missing or truncated: DVC does not write it atomically."""
    try:
        lock = yaml.load((workspace.root / "dvc.lock").read_bytes(), _LOADER)
        is_whole = all("size" in stage["outs"][-1] for stage in lock["stages"].values())
    except (FileNotFoundError, yaml.YAMLError, TypeError, KeyError, AttributeError):
        return {}
    return lock if is_whole else {}


def pipeline(workspace: Workspace, params: Params, data: list[str]) -> dict[str, Any]:
    """Return the content of dvc.yaml. `data` are the files that `ingest` reads."""
    encoders = _existing_files(workspace, params.text.encoder, params.image.weights)
    copy_encoder = _existing_files(workspace, params.dedupe.encoder)
    placeholders = _existing_files(workspace, *params.quality.placeholders)
    users_files = {
        "ingest": [link_to(path, workspace) or path for path in data],
        "quality": placeholders + copy_encoder,
        "features": encoders,
        "export": list(dict.fromkeys(encoders + placeholders + copy_encoder)),
    }
    stages = {
        stage.name: _entry(stage, params, users_files.get(stage.name, []), is_checkout(workspace))
        for stage in stages_of(params)
    }
    if desks := desks_of(workspace, params):
        stages["ingest"]["deps"].insert(0, str(RELATIVE.marks))
        stages = {MARKS: _marks_entry(workspace, list(desks.values()))} | stages
    return {"stages": stages, "metrics": [str(RELATIVE.summary("evaluate"))], "plots": _PLOTS}


def _marks_entry(workspace: Workspace, desks: list[Desk]) -> dict[str, Any]:
    return {
        "desc": "Takes a snapshot of the desks' marks, which stays as it is while reviewers go on.",
        "cmd": _command(MARKS, is_checkout(workspace)),
        "deps": sorted({_escaped(portable(desk.folder / MARKS_TABLE, workspace)) for desk in desks}),
        "outs": [{str(RELATIVE.marks): {"persist": True}}],  # Only new pictures are copied.
    }


def _command(stage: str, checkout: bool) -> str:
    """Return a stage's command. It sets PATH so that `dvc repro` works without an activated environment."""
    return f'PATH="{".venv" if checkout else LINKS}/bin:$PATH" eanbs stage {stage}'


def outputs_of(entry: dict[str, Any]) -> list[str]:
    return [out if isinstance(out, str) else next(iter(out)) for out in entry["outs"]]


def render(document: dict[str, Any]) -> str:
    return _HEADER + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=200)


def _existing_files(workspace: Workspace, *names: str | None) -> list[str]:
    """Return the names that are local files or folders, as opposed to model names on the hub."""
    return [name for name in names if name and (workspace.root / name).resolve().exists()]


def _entry(stage: Stage, params: Params, users_files: list[str], checkout: bool) -> dict[str, Any]:
    if checkout:
        code = [f"export/{path}" if path.startswith("eanbs_export") else path for path in stage.code(params)]
    else:
        code = [f"{LINKS}/{path}" for path in stage.code(params)]
    return {
        "desc": stage.description,
        "cmd": _command(stage.name, checkout),
        "deps": [*map(_escaped, users_files), *map(str, stage.inputs), *code],
        # DVC rejects a key that is missing from params.yaml, and an older workspace's has no `feed`.
        "params": [key for key in stage.params if key != "feed" or key in params.model_fields_set],
        "outs": list(map(str, stage.all_outputs)),
    }


def _source_paths(survey: Survey, workspace: Workspace, desks: Sequence[Path]) -> list[Path]:
    """List a source's tables, and the fewest folders that hold its images and any new table, but not the workspace."""
    reader = survey.reader
    if is_remote(reader.path) or is_remote(reader.images.folder):
        raise EanbsError("Training reads local files. Copy the posts and their images here first.")
    # A folder that holds the workspace or a desk changes all the time, so it cannot be a dependency.
    is_at_rest = not any(inner.is_relative_to(reader.path.resolve()) for inner in (workspace.root, *desks))
    folders = {reader.path.resolve()} if reader.path.is_dir() and is_at_rest else set()
    for folder in survey.image_folders:
        if workspace.root.is_relative_to(folder):
            raise EanbsError(
                f"The workspace {workspace.root} is inside the image folder {folder}, so DVC could not tell its "
                "outputs from the data. Put it outside that folder."
            )
        below_root = [each for each in (folder, *folder.parents) if reader.images.folder in each.parents] or [folder]
        folders.add([each for each in below_root if not workspace.root.is_relative_to(each)][-1].resolve())
    outermost = [folder for folder in folders if not folders.intersection(folder.parents)]
    return [*reader.tables, *sorted(outermost)]


def portable(path: Path, workspace: Workspace) -> str:
    """Make a path relative if it lies in or beside the workspace, so that the two can move together."""
    path = path.parent.resolve() / path.name if path.is_file() else path.resolve()
    near = path.is_relative_to(workspace.root.parent) and workspace.root.parent != Path(path.anchor)
    return os.path.relpath(path, workspace.root) if near else str(path)
