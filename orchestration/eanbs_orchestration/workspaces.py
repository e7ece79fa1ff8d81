"""Make a workspace, and keep the files that are derived from its parameters up to date."""

import importlib.util
import os
import subprocess
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import yaml
from configobj import ConfigObj

from eanbs.config import PAPER_ON_WEIBO, RECIPES, Demo, Params, Source
from eanbs.data.labels import label_meanings, require_both_labels
from eanbs.data.sources import Reader, Survey
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace
from eanbs_orchestration import dvc_file
from eanbs_orchestration.stages import HERE

_FILE_KEYS = ("split.file", "image.weights", "quality.placeholders")
_FILE_OR_HUB_KEYS = ("text.encoder", "dedupe.encoder")


def create(folder: Path, sources: list[Source], recipe: str, settings: Mapping[str, object]) -> Workspace:
    """Paths start at the current folder. Nothing is written unless the data can be read."""
    workspace = Workspace(folder.resolve())
    if recipe not in RECIPES:
        raise EanbsError(f"There is no recipe {recipe!r}. Choose from: {', '.join(RECIPES)}.")
    for name in ("params.yaml", "dvc.yaml", "artifacts", "bundle"):
        if (workspace.root / name).exists():
            raise EanbsError(f"{workspace.root} already has {name}. Edit its params.yaml, or choose another folder.")
    readers = [Reader(source, Path.cwd(), labelled=True) for source in sources]
    surveys = {reader: reader.survey() for reader in readers}
    _check_labels(surveys)

    def moved(name: str | None) -> str | None:
        return name and dvc_file.portable(Path(name), workspace)

    stored = [each.model_copy(update={"path": moved(each.path), "images": moved(each.images)}) for each in sources]
    params = Params(sources=stored).updated(RECIPES[recipe])
    if recipe == "paper" and any(source.format == "weibo" for source in sources):
        params = params.updated(PAPER_ON_WEIBO)
    # Weibo's files are named train and test, but the paper draws its own split.
    if "split.file" in settings or any(
        each.splits and reader.source.format != "weibo" for reader, each in surveys.items()
    ):
        params = params.updated({"split.protocol": "given"})
    params = params.updated({key: _located(key, value, workspace) for key, value in settings.items()})
    _write(workspace, params, surveys)
    for survey in surveys.values():
        survey.warn()
    return workspace


def create_demo(folder: Path) -> Workspace:
    workspace = Workspace(folder.resolve())
    if not workspace.params.exists():
        if folder.exists() and any(folder.iterdir()):
            raise EanbsError(f"{folder} is not empty. Name a new folder for the demo.")
        _write(workspace, demo_params(), {})
    elif not Params.load(workspace.params).demo:
        raise EanbsError(f"{folder} is a workspace with other data. Name a new folder for the demo.")
    return workspace


def demo_params() -> Params:
    return Params(sources=[Source(path=str(HERE.demo_data / "posts.csv"))], demo=Demo()).updated(RECIPES["small"])


def refresh(workspace: Workspace, read_sources: bool, warn: bool = False) -> bool:
    """Bring dvc.yaml and the links up to date. Returns whether dvc.yaml changed.

    Only reading the sources tells which image folders they name. Without that, the ingest stage stays as it is.
    """
    params = Params.load(workspace.params)
    path = workspace.root / "dvc.yaml"
    surveys = dvc_file.survey_sources(workspace, params) if read_sources else {}
    for survey in surveys.values() if warn else ():
        survey.warn()
    if surveys and not params.demo:
        _check_labels(surveys)
    pipeline = dvc_file.pipeline(workspace, params, surveys)
    current = yaml.safe_load(path.read_bytes()) if path.exists() else None
    if current and not read_sources:
        pipeline["stages"]["ingest"] = current["stages"]["ingest"]
    if changed := pipeline != current:
        _replace(path, dvc_file.render(pipeline))
    prepare(workspace)
    return changed


def prepare(workspace: Workspace) -> None:
    """Set up what belongs to this machine and is never committed."""
    links = workspace.root / dvc_file.LINKS
    _replace(links / ".gitignore", "*\n")
    if not dvc_file.is_checkout(workspace):
        _link(links / "bin", Path(sysconfig.get_path("scripts")))
        for package in ("eanbs", "eanbs_export"):
            spec = importlib.util.find_spec(package)
            assert spec and spec.origin
            _link(links / package, Path(spec.origin).parent)
    local = ConfigObj(str(workspace.root / ".dvc/config.local"), encoding="utf-8")
    no_scm = str(not _tracked_by_git(workspace)).lower()
    if local.setdefault("core", {}).get("no_scm") != no_scm:
        local["core"]["no_scm"] = no_scm
        (workspace.root / ".dvc").mkdir(exist_ok=True)
        local.write()


def _check_labels(surveys: dict[Reader, Survey]) -> None:
    meanings = [label_meanings(survey.labels, reader.source) for reader, survey in surveys.items()]
    require_both_labels((label for each in meanings for label in each.values()), "post")


def _located(key: str, value: object, workspace: Workspace) -> object:
    """A setting's path, from the workspace instead of the current folder."""
    if key == "quality.placeholders":
        return [_located("split.file", each, workspace) for each in (value if isinstance(value, list) else [value])]
    if isinstance(value, str) and key in _FILE_KEYS + _FILE_OR_HUB_KEYS:
        if (path := Path(value).expanduser()).exists():
            return dvc_file.portable(path, workspace)
        if key in _FILE_KEYS:
            raise EanbsError(f"{value} does not exist. Check --set.")
    return value


def _write(workspace: Workspace, params: Params, surveys: dict[Reader, Survey]) -> None:
    _replace(workspace.root / "dvc.yaml", dvc_file.render(dvc_file.pipeline(workspace, params, surveys)))
    if not (workspace.root / ".dvc/config").exists():
        _replace(workspace.root / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
        _replace(workspace.root / ".dvc/.gitignore", "/config.local\n/tmp\n/cache\n")
    _append(workspace.root / ".dvcignore", "__pycache__\n")
    # DVC would ignore its outputs one by one, but only if git was there before them.
    ignored = ("artifacts", "reports", "bundle", "scores", params.nightly.inbox, "dvc_plots")
    _append(workspace.root / ".gitignore", "".join(f"/{name}/\n" for name in ignored))
    params.save(workspace.params)
    prepare(workspace)


def _append(path: Path, lines: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n{lines}" if file.tell() else lines)


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _link(link: Path, target: Path) -> None:
    if link.resolve() != target.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(target)


def _tracked_by_git(workspace: Workspace) -> bool:
    """DVC refuses to work with git in a folder that git ignores."""
    try:
        ignored = subprocess.run(["git", "check-ignore", "-q", "dvc.yaml"], cwd=workspace.root, capture_output=True)
    except FileNotFoundError:
        return False
    return ignored.returncode == 1  # 0 is ignored, and 128 is outside a repository.
