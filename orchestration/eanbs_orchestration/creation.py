"""Make a new workspace."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from eanbs.config import PAPER_ON_WEIBO, RECIPES, Demo, Params, Source
from eanbs.errors import FEED, EanbsError, options_as_settings
from eanbs.sources.reader import FOR_FEED, FOR_TRAINING, Reader
from eanbs.sources.survey import Survey
from eanbs.storage.files import write_text
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file, dvc_setup
from eanbs_orchestration.dvc.dvc_setup import claim_outputs, require_own_outputs
from eanbs_orchestration.dvc.marks import desk_of
from eanbs_orchestration.stages import RELATIVE, stages_of

_FILE_KEYS = ("split.file", "image.weights", "quality.placeholders")
_FILE_OR_HUB_KEYS = ("text.encoder", "dedupe.encoder")


def create(folder: Path, sources: list[Source], recipe: str, settings: Mapping[str, object]) -> Workspace:
    """Create a workspace, if its data can be read. The given paths are relative to the current directory."""
    workspace = Workspace(folder.resolve())
    if recipe not in RECIPES:
        raise EanbsError(f"There is no recipe {recipe!r}. Choose from: {', '.join(RECIPES)}.")
    for name in ("params.yaml", "dvc.yaml", "dvc.lock", "artifacts", "bundle", "releases"):
        if (workspace.root / name).exists():
            raise EanbsError(f"{workspace.root} already has {name}. Edit its params.yaml, or choose another folder.")
    tables = [source for source in sources if not desk_of(source, Path.cwd())]  # A run adds the desks' marks.
    surveys = [Survey.of(Reader(source, Path.cwd(), FOR_TRAINING)) for source in tables]

    params = Params(sources=[_moved(source, workspace) for source in sources]).updated(RECIPES[recipe])
    if recipe == "paper" and any(source.format == "weibo" for source in sources):
        params = params.updated(PAPER_ON_WEIBO)
    # Weibo's files are named train and test, but the paper draws its own split.
    if "split.file" in settings or any(each.names_splits and each.reader.source.format != "weibo" for each in surveys):
        params = params.updated({"split.protocol": "given"})
    params = params.updated({key: _located(key, value, workspace) for key, value in settings.items()})
    if all(source.columns.get("image") == "" for source in sources):  # The model will read text alone.
        params = params.updated(
            {"feed": [{**dict(each), "columns": {"image": "", **each.columns}} for each in params.feed]}
        )
    with options_as_settings(FEED):
        for survey in (Survey.of(Reader(source, Path.cwd(), FOR_FEED)) for source in params.feed):
            survey.require_right_image_root()
            survey.warn()
    params = params.updated({"feed": [_moved(each, workspace).model_dump() for each in params.feed]})
    if tables == sources:
        dvc_setup.check_sources(surveys, params)
    _write(workspace, params, surveys)
    for survey in surveys:
        survey.warn()
    return workspace


def create_demo(folder: Path) -> Workspace:
    workspace = Workspace(folder.resolve())
    if not workspace.params.exists():
        if folder.exists() and any(folder.iterdir()):
            raise EanbsError(f"{folder} is not empty. Name a new folder for the demo.")
        _write(workspace, demo_params(), [])
    elif not Params.load(workspace.params).demo:
        raise EanbsError(f"{folder} is a workspace with other data. Name a new folder for the demo.")
    return workspace


def demo_params() -> Params:
    return Params(sources=[Source(path=str(RELATIVE.demo_data / "posts.csv"))], demo=Demo()).updated(RECIPES["small"])


def _moved(source: Source, workspace: Workspace) -> Source:
    paths = {
        name: dvc_file.portable(Path(path), workspace) for name in ("path", "images") if (path := getattr(source, name))
    }
    return source.model_copy(update=paths)


def _located(key: str, value: object, workspace: Workspace) -> object:
    """Make a path setting relative to the workspace instead of the current directory."""
    if key == "quality.placeholders":
        return [_located("split.file", each, workspace) for each in (value if isinstance(value, list) else [value])]
    if isinstance(value, str) and key in _FILE_KEYS + _FILE_OR_HUB_KEYS:
        if (path := Path(value).expanduser()).exists():
            return dvc_file.portable(path, workspace)
        if key in _FILE_KEYS:
            raise EanbsError(f"{value} does not exist. Check --set.")
    return value


def _write(workspace: Workspace, params: Params, surveys: Sequence[Survey]) -> None:
    pipeline = dvc_file.pipeline(workspace, params, dvc_file.data_dependencies(workspace, params, surveys))
    require_own_outputs(workspace, stages_of(params))
    claim_outputs(workspace, [])
    write_text(workspace.root / "dvc.yaml", dvc_file.render(pipeline))
    if not (workspace.root / ".dvc/config").exists():
        write_text(workspace.root / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
        write_text(workspace.root / ".dvc/.gitignore", "/config.local\n/tmp\n/cache\n")
    # DVC would add its outputs to .gitignore itself, but only if the git repository existed before them.
    ignored = ("artifacts", "reports", "bundle", "scores", params.nightly.inbox, "dvc_plots")
    _append(workspace.root / ".gitignore", "".join(f"/{name}/\n" for name in ignored))
    params.save(workspace.params)
    dvc_setup.prepare_machine(workspace)


def _append(path: Path, lines: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(f"\n{lines}" if file.tell() else lines)
