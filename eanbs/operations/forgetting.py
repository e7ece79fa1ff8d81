"""Permanently delete posts from workspaces and desks."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from eanbs.config import Params
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.forgetting import find_posts, forget_posts
from eanbs.errors import EanbsError
from eanbs.sources.forgotten import ForgetRequest, Forgotten, FoundPost, comparable
from eanbs.storage.cache import DiskCache
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

_OUT_OF_REACH = (
    "This cannot reach your own tables and images, an inbox, desks that you did not name, DVC's remotes, Dagster's "
    "records, backups, or outputs such as downloaded findings. Delete the posts there too. A picture or a text that "
    "another post also has stays. Trained models are unchanged until you train and release new ones."
)


@dataclass(frozen=True)
class _Deletion:
    """The requested posts that a workspace or a desk has, and how to delete them."""

    folder: Path
    posts: set[FoundPost]
    remove: Callable[[], str]
    """Deletes the posts, and returns a summary."""
    unidentified: list[tuple[str, str]] = field(default_factory=list)
    """The (id, day) of each score row whose source post is gone, and so cannot be identified."""


def forget(folders: Sequence[Path], request: ForgetRequest, every_match: bool = False) -> None:
    """Delete posts from workspaces and desks. If the request is ambiguous in any of them, nothing is deleted."""
    with ExitStack() as locks:
        deletions = [_plan_deletion(folder, request, locks) for folder in dict.fromkeys(_with_their_desks(folders))]
        _require_unambiguous_ids(deletions, request, every_match)
        posts = [post for deletion in deletions for post in deletion.posts]
        for deletion in deletions:
            Forgotten(deletion.folder).add(request.ids, posts)
            summary = deletion.remove()
            log.info("%s: removed %s.", deletion.folder, summary)
            for path in deletion.folder.glob("damaged-*"):
                log.warning("%s may hold these posts too. Delete it.", path)
    DiskCache().compact()
    log.info("%s", _OUT_OF_REACH)
    for deletion in deletions:
        if deletion.posts and not Desk(deletion.folder).exists:
            log.info("To train and report without them, run: eanbs run %s", deletion.folder)


def _with_their_desks(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in (folder.resolve() for folder in folders):
        if not Desk(folder).exists:
            if not Workspace(folder).params.is_file():
                raise EanbsError(f"{folder} is neither a workspace nor a desk. Nothing was removed.")
            nightly_desk = folder / (Params.load(Workspace(folder).params).nightly.desk or "")
            inside = (path.resolve() for path in (*folder.iterdir(), nightly_desk) if path.is_dir())
            yield from (path for path in inside if Desk(path).exists)
        yield folder


def _plan_deletion(folder: Path, request: ForgetRequest, locks: ExitStack) -> _Deletion:
    if (desk := Desk(folder)).exists:
        return _Deletion(folder, {post for post, _ in find_posts(desk, request)}, partial(forget_posts, desk, request))
    # These need the pipeline extra, which a desk does not.
    from eanbs.operations.scored_days import find_scored
    from eanbs.operations.traces import Traces

    workspace = Workspace(folder)
    for job in ("run", "stage", "scoring"):
        locks.enter_context(workspace.lock(job))
    traces = Traces(workspace, request)
    scored = list(find_scored(workspace, request))
    posts = {post for rows in scored for post in rows.posts}

    def remove() -> str:
        DiskCache().forget([key for post in posts for key in post.files])
        count = sum(rows.remove(workspace) for rows in scored)
        return f"{traces.remove()} and {count:,} rows of scores and matches"

    unidentified = [(id, rows.day) for rows in scored for id in rows.unidentified]
    return _Deletion(folder, traces.posts | posts, remove, unidentified)


def _require_unambiguous_ids(deletions: Sequence[_Deletion], request: ForgetRequest, every_match: bool) -> None:
    found: dict[str, list[str]] = {id: [] for id in sorted(request.ids)}
    for id, shown in _distinct(post for deletion in deletions for post in deletion.posts):
        found[id].append(shown)
    for id, day in (each for deletion in deletions for each in deletion.unidentified):
        found[id].append(f"a post that was scored on {day}")
    tombstones = [Forgotten(deletion.folder) for deletion in deletions]
    # Idempotent: the rerun of an interrupted request may find nothing left to delete.
    known = {id for id in found if found[id] or any(folder.was_asked_for(id) for folder in tombstones)}
    if absent := [repr(id) for id in found if id not in known]:
        words = f" with the words {request.words!r}" if request.words else ""
        raise EanbsError(f"No post has the id {', '.join(absent[:10])}{words}. Nothing was removed.")
    for id, descriptions in found.items():
        if len(descriptions) > 1 and not every_match:
            raise EanbsError(
                f"The id {id!r} names {len(descriptions)} different posts: {'; '.join(sorted(descriptions)[:10])}. "
                "Nothing was removed. Choose one with --text WORDS, or forget them all with --every-match."
            )


def _distinct(posts: Iterable[FoundPost]) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each distinct post. Posts without text count as one if they share an image."""
    seen: dict[tuple[str, str], set[str]] = {}
    for post in sorted(posts, key=lambda post: -len(post.files)):
        text = comparable(post.text)
        earlier_files = seen.get((post.id, text))
        if earlier_files is None or (not text and post.files and post.files.isdisjoint(earlier_files)):
            yield post.id, repr(text[:60]) if text else "a picture without a text"
        seen.setdefault((post.id, text), set()).update(post.files)
