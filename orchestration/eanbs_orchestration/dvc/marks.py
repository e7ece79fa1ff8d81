"""A desk as a source. The pipeline reads a snapshot of its marks, so that marking never changes a stage's input."""

from pathlib import Path

from eanbs.config import Params, Source
from eanbs.desk.storage.folder import MARKS_TABLE, Desk
from eanbs.desk.storage.marks_table import MarksTable, settled_posts, take_marks_snapshot
from eanbs.sources.forgotten import Forgotten
from eanbs.storage.hashing import digest
from eanbs.workspace import Workspace


def desks_of(workspace: Workspace, params: Params) -> dict[Path, Desk]:
    """Map the folder of each snapshot to its desk."""
    desks = ((source, desk_of(source, workspace.root)) for source in _all_sources(workspace, params))
    return {_snapshot(source, workspace): desk for source, desk in desks if desk}


def sources_with_snapshots(workspace: Workspace, params: Params) -> list[Source]:
    """List the sources, with each desk replaced by its snapshot. A desk without marks is left out."""
    sources = []
    for source in _all_sources(workspace, params):
        if not (desk := desk_of(source, workspace.root)):
            sources.append(source)
            continue
        if not (table := _snapshot(source, workspace) / MARKS_TABLE).exists():
            take_marks_snapshot(desk, table.parent, Forgotten(workspace.root))
        if table.stat().st_size:
            sources.append(Source(path=str(table.relative_to(workspace.root))))
    return sources


def take_snapshots(workspace: Workspace) -> None:
    """Snapshot the marks of every desk. The caller must ensure that no stage is reading a snapshot."""
    for folder, desk in desks_of(workspace, Params.load(workspace.params)).items():
        take_marks_snapshot(desk, folder, Forgotten(workspace.root))
        if not (desk.folder / MARKS_TABLE).exists():  # DVC watches this file.
            with desk.opened() as db:
                MarksTable(desk, db).update()


def marks_state(workspace: Workspace, params: Params) -> str:
    """Return a hash of the settled marks of all desks, or "" if there are none."""
    marks = b"".join(map(settled_posts, desks_of(workspace, params).values()))
    return digest(marks) if marks else ""


def _all_sources(workspace: Workspace, params: Params) -> list[Source]:
    """List the sources. The inbox's desk is appended last, so that its marks win, unless the user has listed it."""
    named = [desk_of(source, workspace.root) for source in params.sources]
    own = Source(path=params.nightly.desk or "")
    is_fed = params.nightly.desk and (workspace.root / params.nightly.inbox).is_dir()
    return [*params.sources, own] if is_fed and desk_of(own, workspace.root) not in (None, *named) else params.sources


def desk_of(source: Source, base: Path) -> Desk | None:
    """Return the desk that a source names, by its folder or by its marks table, if it names one."""
    path = (base / source.path).resolve()
    desk = Desk(path.parent if path.name == MARKS_TABLE else path)
    return desk if desk.exists else None


def _snapshot(source: Source, workspace: Workspace) -> Path:
    return workspace.marks / digest(source.path.encode())[:8]
