"""Keep up to date what DVC needs in a workspace: dvc.yaml, the links to the code, and this machine's settings."""

import io
import subprocess
import sysconfig
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from configobj import ConfigObj

from eanbs.config import Params, Source
from eanbs.errors import EanbsError
from eanbs.sources.reader import FOR_TRAINING, Reader
from eanbs.sources.roles.labels import label_meanings, require_both_labels
from eanbs.sources.survey import Survey
from eanbs.storage.changes import JUNK_FILES
from eanbs.storage.files import atomic_path, write_bytes, write_text
from eanbs.storage.source_code import PACKAGES, package_folder
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file
from eanbs_orchestration.dvc.marks import sources_with_snapshots
from eanbs_orchestration.stages import RELATIVE, Stage, stages_of


def own_sources(workspace: Workspace, params: Params) -> list[Source]:
    """List the user's sources: all except the one that the demo's pipeline generates."""
    return [
        each
        for each in sources_with_snapshots(workspace, params)
        if not (params.demo and Path(each.path).is_relative_to(RELATIVE.demo_data))
    ]


def source_tables(workspace: Workspace, params: Params) -> list[Path]:
    """List the sources' tables, except the snapshots of desks."""
    readers = (Reader(source, workspace.root, FOR_TRAINING) for source in own_sources(workspace, params))
    return [table for reader in readers for table in reader.tables if workspace.marks not in table.parents]


def survey_sources(workspace: Workspace) -> list[Survey]:
    sources = own_sources(workspace, Params.load(workspace.params))
    return [Survey.of(Reader(source, workspace.root, FOR_TRAINING)) for source in sources]


def refresh(workspace: Workspace, surveys: Sequence[Survey] | None = None) -> bool:
    """Bring dvc.yaml and the links up to date, and tell whether dvc.yaml changed.

    Only a survey of the sources tells which image folders they name. Without one, the stage `ingest` keeps the data
    that dvc.yaml lists for it.
    """
    params = Params.load(workspace.params)
    require_own_outputs(workspace, stages_of(params))
    claim_outputs(workspace, [])  # The record must start before dvc.yaml gains new outputs.
    if surveys is None:
        data = dvc_file.listed_data(workspace)
    else:
        check_sources(surveys, params)
        data = dvc_file.data_dependencies(workspace, params, surveys)
    pipeline = dvc_file.pipeline(workspace, params, data)
    changed = pipeline != dvc_file.load(workspace)
    if changed:
        write_text(workspace.root / "dvc.yaml", dvc_file.render(pipeline))
    prepare_machine(workspace)
    return changed


def check_sources(surveys: Sequence[Survey], params: Params) -> None:
    """Refuse sources that cannot train: with a wrong image root, with unknown labels, or with only one label."""
    for survey in surveys:
        survey.require_right_image_root()
    if not params.demo:
        meanings = [label_meanings(survey.labels, survey.reader.source) for survey in surveys]
        require_both_labels((label for of_source in meanings for label in of_source.values()), "post")


def prepare_machine(workspace: Workspace) -> None:
    """Set up the machine-local state: the symlinks, .dvcignore and DVC's local config."""
    links = workspace.machine
    if not (links / ".gitignore").exists():
        write_text(links / ".gitignore", "*\n")
    if not dvc_file.is_checkout(workspace):
        _link(links / "bin", Path(sysconfig.get_path("scripts")))
        for package in PACKAGES:
            _link(links / package, package_folder(package))
    _link_data(workspace)
    _ignore_junk(workspace.root / ".dvcignore")
    local = ConfigObj(str(workspace.root / ".dvc/config.local"), encoding="utf-8")
    no_scm = str(not _is_tracked_by_git(workspace)).lower()
    if local.setdefault("core", {}).get("no_scm") != no_scm:
        local["core"]["no_scm"] = no_scm
        local.write(content := io.BytesIO())
        write_bytes(workspace.root / ".dvc/config.local", content.getvalue())


def _link_data(workspace: Workspace) -> None:
    """Link the folders of images. One beside the workspace gets a relative link, so that the two can move together."""
    links = ((dvc_file.link_to(path, workspace), path) for path in dvc_file.listed_data(workspace))
    targets = {workspace.root / link: Path("../..", path) for link, path in links if link}
    for link in set((workspace.root / dvc_file.DATA_LINKS).glob("*%2F*")).difference(targets):
        link.unlink(missing_ok=True)
    for link, target in targets.items():
        link.parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(target)


def _ignore_junk(path: Path) -> None:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    if absent := [pattern for pattern in ("__pycache__", *JUNK_FILES) if pattern not in lines]:
        write_text(path, "".join(f"{line}\n" for line in (*lines, *absent)))


def _link(link: Path, target: Path) -> None:
    if link.resolve() != target.resolve():
        with atomic_path(link) as draft:
            draft.symlink_to(target)


def _is_tracked_by_git(workspace: Workspace) -> bool:
    # DVC refuses to work with git in a folder that git ignores.
    try:
        ignored = subprocess.run(["git", "check-ignore", "-q", "dvc.yaml"], cwd=workspace.root, capture_output=True)
    except FileNotFoundError:
        return False
    return ignored.returncode == 1  # 0 is ignored, and 128 is outside a repository.


def require_own_outputs(workspace: Workspace, stages: Iterable[Stage]) -> None:
    """Refuse to run over files that eanbs did not write, since DVC deletes whatever is at an output path."""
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
