"""Permanently delete posts from workspaces and desks."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from eanbs.config import Params, Source
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.forgetting import find_posts, forget_posts
from eanbs.errors import EanbsError
from eanbs.jobs.output import remove_rows
from eanbs.operations.arrivals import days_in
from eanbs.operations.locks import locked
from eanbs.sources.forgotten import Forgotten, Found, Named, comparable, file_keys
from eanbs.sources.reader import FOR_FEED, Reader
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
    posts: set[Found]
    remove: Callable[[], str]
    untold: list[tuple[str, str]] = field(default_factory=list)
    """The (id, day) of each score row whose source post is gone, and so cannot be identified."""


def forget(folders: Sequence[Path], named: Named, every_match: bool = False) -> None:
    with ExitStack() as locks:
        holders = [_look_into(folder, named, locks) for folder in dict.fromkeys(_with_their_desks(folders))]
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


def _look_into(folder: Path, named: Named, locks: ExitStack) -> _Holder:
    if (desk := Desk(folder)).exists:
        return _Holder(folder, {post for post, _ in find_posts(desk, named)}, partial(forget_posts, desk, named))
    from eanbs.operations.traces import Traces  # It needs the pipeline extra, which a desk does not.

    workspace = Workspace(folder)
    for job in ("run", "stage", "scoring"):
        locks.enter_context(locked(workspace, job))
    traces, scored = Traces(workspace, named), list(_scored(workspace, named))
    posts = {post for _, _, post in scored if post}

    def remove() -> str:
        DiskCache().forget([key for post in posts for key in post.files])
        rows = 0
        for day in {day for _, day, _ in scored}:
            ids = [id for id, own_day, _ in scored if own_day == day]
            rows += sum(remove_rows(each / f"{day}.parquet", ids) for each in (workspace.matches, workspace.scores))
        return f"{traces.remove()} and {rows:,} rows of scores and matches"

    return _Holder(folder, traces.posts | posts, remove, [(id, day) for id, day, post in scored if not post])


def _scored(workspace: Workspace, named: Named) -> Iterator[tuple[str, str, Found | None]]:
    """Yield (id, day, post) for each requested id in a day's scores. The post is None if it cannot be found."""
    from eanbs.curation.parquet import read_parquet

    settings, by_id = Params.load(workspace.params).nightly, Named(named.ids)
    desk = Desk(workspace.root / settings.desk) if settings.desk else None
    on_the_desk = list(find_posts(desk, by_id)) if desk and desk.exists else []
    for day in map(str, days_in(workspace.scores)):
        if not (ids := set(read_parquet(workspace.scores / f"{day}.parquet", ["id"])["id"]).intersection(named.ids)):
            continue
        posts = [post for post, own_day in on_the_desk if own_day == day]
        inbox = Source(path=f"{settings.inbox}/{day}", columns=settings.columns, encoding=settings.encoding)
        for source in (inbox, *(Source(path=str(each)) for each in workspace.recent_days.glob(f"{day}-*"))):
            with suppress(EanbsError):  # The day may have left the inbox.
                rows = (row for row in Reader(source, workspace.root, FOR_FEED) if row.id in ids)
                posts += [Found(row.id, row.text, frozenset(file_keys(row))) for row in rows]
        yield from ((post.id, day, post) for post in posts if post.id in ids and named.has(post.id, post.text))
        yield from ((id, day, None) for id in ids.difference(post.id for post in posts) if not named.words)


def _require_one_post_each(holders: Sequence[_Holder], named: Named, every_match: bool) -> None:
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


def _distinct(posts: Iterable[Found]) -> Iterator[tuple[str, str]]:
    """Yield the id and a description of each distinct post. Posts without text count as one if they share an image."""
    seen: dict[tuple[str, str], set[str]] = {}
    for id, text, files in sorted(posts, key=lambda post: -len(post.files)):
        is_new = (name := (id, comparable(text))) not in seen
        if is_new or (not name[1] and files and files.isdisjoint(seen[name])):
            yield id, repr(name[1][:60]) if name[1] else "a picture without a text"
        seen.setdefault(name, set()).update(files)
