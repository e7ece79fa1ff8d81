"""A desk as a source. The pipeline reads a snapshot of its marks, so that marking never changes a stage's input."""

from pathlib import Path

from eanbs.config import Params, Source
from eanbs.desk.storage.folder import MARKS_TABLE, Desk
from eanbs.desk.storage.marks_table import settled_posts, take_marks_snapshot
from eanbs.hashing import digest
from eanbs.workspace import Workspace


def sources_with_snapshots(workspace: Workspace, params: Params) -> list[Source]:
    """List the sources, with its snapshot in place of each desk. A desk without marks is no source yet."""
    sources = []
    for source in _all_sources(workspace, params):
        if not (desk := desk_of(source, workspace.root)):
            sources.append(source)
            continue
        if not (table := _snapshot(source, workspace) / MARKS_TABLE).exists():
            take_marks_snapshot(desk, table.parent)
        if table.stat().st_size:
            sources.append(Source(path=str(table.relative_to(workspace.root))))
    return sources


def take_snapshots(workspace: Workspace) -> None:
    """The caller holds the lock `run`, so that no stage is reading one."""
    for source in _all_sources(workspace, Params.load(workspace.params)):
        if desk := desk_of(source, workspace.root):
            take_marks_snapshot(desk, _snapshot(source, workspace))


def marks_state(workspace: Workspace, params: Params) -> str:
    """Return a hash of the settled marks at all the desks, or nothing if there are none."""
    desks = filter(None, (desk_of(source, workspace.root) for source in _all_sources(workspace, params)))
    return digest(marks) if (marks := b"".join(map(settled_posts, desks))) else ""


def _all_sources(workspace: Workspace, params: Params) -> list[Source]:
    """The desk that an inbox feeds comes last, so that its marks win, unless the user has given it a place."""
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
