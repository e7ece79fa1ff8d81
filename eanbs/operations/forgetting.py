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
    "another post also has stays. Trained models keep what they have learnt, until you train and release new ones."
)


@dataclass(frozen=True)
class _Holder:
    """A workspace or a desk, with the named posts that it has."""

    folder: Path
    posts: set[FoundPost]
    remove: Callable[[], str]
    untold: list[tuple[str, str]] = field(default_factory=list)
    """The (id, day) of each score row whose source post is gone, and so cannot be identified."""


def forget(folders: Sequence[Path], named: ForgetRequest, every_match: bool = False) -> None:
    with ExitStack() as locks:
        holders = [_find_in(folder, named, locks) for folder in dict.fromkeys(_with_their_desks(folders))]
        _require_one_post_each(holders, named, every_match)
        posts = [post for holder in holders for post in holder.posts]
        for holder in holders:
            Forgotten(holder.folder).add(named.ids, posts)
            log.info("%s: removed %s.", holder.folder, holder.remove())
            for path in holder.folder.glob("damaged-*"):
                log.warning("%s may hold these posts too. Delete it.", path)
    DiskCache().compact()
    log.info("%s", _OUT_OF_REACH)
    for holder in (each for each in holders if each.posts and not Desk(each.folder).exists):
        log.info("To train and report without them, run: eanbs run %s", holder.folder)


def _with_their_desks(folders: Sequence[Path]) -> Iterator[Path]:
    for folder in (each.resolve() for each in folders):
        if not Desk(folder).exists:
            if not Workspace(folder).params.is_file():
                raise EanbsError(f"{folder} is neither a workspace nor a desk. Nothing was removed.")
            fed = Params.load(Workspace(folder).params).nightly.desk
            inside = (*folder.iterdir(), *([folder / fed] if fed else []))
            yield from (each.resolve() for each in inside if each.is_dir() and Desk(each).exists)
        yield folder


def _find_in(folder: Path, named: ForgetRequest, locks: ExitStack) -> _Holder:
    if (desk := Desk(folder)).exists:
        return _Holder(folder, {post for post, _ in find_posts(desk, named)}, partial(forget_posts, desk, named))
    # These need the pipeline extra, which a desk does not.
    from eanbs.operations.scored_days import find_scored
    from eanbs.operations.traces import Traces

    workspace = Workspace(folder)
    for job in ("run", "stage", "scoring"):
        locks.enter_context(workspace.lock(job))
    traces, scored = Traces(workspace, named), list(find_scored(workspace, named))
    posts = {post for each in scored for post in each.posts}

    def remove() -> str:
        DiskCache().forget([key for post in posts for key in post.files])
        rows = sum(each.remove(workspace) for each in scored)
        return f"{traces.remove()} and {rows:,} rows of scores and matches"

    return _Holder(
        folder, traces.posts | posts, remove, [(id, each.day) for each in scored for id in each.unidentified]
    )


def _require_one_post_each(holders: Sequence[_Holder], named: ForgetRequest, every_match: bool) -> None:
    found: dict[str, list[str]] = {id: [] for id in sorted(named.ids)}
    for id, shown in _distinct(post for holder in holders for post in holder.posts):
        found[id].append(shown)
    for id, day in (each for holder in holders for each in holder.untold):
        found[id].append(f"a post that was scored on {day}")
    forgotten = [Forgotten(holder.folder) for holder in holders]
    # Idempotent: a rerun, as after a kill, may find nothing left to delete.
    if absent := [id for id, own in found.items() if not own and not any(a.was_asked_for(id) for a in forgotten)]:
        listed = ", ".join(map(repr, absent[:10])) + f" with the words {named.words!r}" * bool(named.words)
        raise EanbsError(f"No post has the id {listed}. Nothing was removed.")
    for id, own in found.items():
        if len(own) > 1 and not every_match:
            raise EanbsError(
                f"The id {id!r} names {len(own)} different posts: {'; '.join(sorted(own)[:10])}. Nothing was removed. "
                "Choose one with --text WORDS, or forget them all with --every-match."
            )


def _distinct(posts: Iterable[FoundPost]) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each distinct post. Posts without text count as one if they share an image."""
    seen: dict[tuple[str, str], set[str]] = {}
    for id, text, files in sorted(posts, key=lambda post: -len(post.files)):
        is_new = (name := (id, comparable(text))) not in seen
        if is_new or (not name[1] and files and files.isdisjoint(seen[name])):
            yield id, repr(name[1][:60]) if name[1] else "a picture without a text"
        seen.setdefault(name, set()).update(files)
