"""Remove some posts from workspaces and desks, for good."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from eanbs.cache import DiskCache
from eanbs.config import Params, Source
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.forgetting import find_posts, forget_posts
from eanbs.errors import EanbsError
from eanbs.operations.locks import locked
from eanbs.sources.forgotten import Forgotten, Found, file_keys, may_be_a_row_number
from eanbs.sources.reader import FOR_FEED, Reader
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

_OUT_OF_REACH = (
    "This cannot reach your own tables and images, an inbox, desks that you did not name, DVC's remotes, backups, or "
    "outputs such as downloaded findings. Delete the posts there too. A picture or a text that another post also has "
    "stays. Trained models keep what they have learnt, until you train and release new ones and delete the old."
)


@dataclass(frozen=True)
class _Holder:
    """A workspace or a desk, with the named posts that it has."""

    folder: Path
    posts: set[Found]
    remove: Callable[[], str]


def forget(folders: Sequence[Path], ids: Collection[str], every_match: bool = False) -> None:
    with ExitStack() as locks:
        holders = [_look_into(folder, ids, locks) for folder in dict.fromkeys(_with_their_desks(folders))]
        if not every_match:
            _require_one_post_each(holders)
        for holder in holders:
            Forgotten(holder.folder).add(ids, holder.posts)
            log.info("%s: removed %s.", holder.folder, holder.remove())
            for path in holder.folder.glob("damaged-*"):
                log.warning("%s may hold these posts too. Delete it.", path)
    DiskCache().compact()
    if unknown := sorted(set(ids) - {post.id for holder in holders for post in holder.posts}):
        log.warning("No text was found for %s of the ids, such as %r.", f"{len(unknown):,}", unknown[0])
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


def _look_into(folder: Path, ids: Collection[str], locks: ExitStack) -> _Holder:
    if (desk := Desk(folder)).exists:
        return _Holder(folder, find_posts(desk, ids), partial(forget_posts, desk, ids))
    from eanbs.operations.traces import Traces  # It needs the pipeline extra, which a desk does not.

    workspace = Workspace(folder)
    for job in ("run", "stage", "scoring"):
        locks.enter_context(locked(workspace, job))
    traces, scored = Traces(workspace, ids), dict(_in_the_inbox(workspace, ids))

    def remove() -> str:
        DiskCache().forget([key for keys in scored.values() for key in keys])
        return traces.remove()

    return _Holder(folder, traces.posts | scored.keys(), remove)


def _in_the_inbox(workspace: Workspace, ids: Collection[str]) -> Iterator[tuple[Found, list[str]]]:
    """Yield the posts that were scored, with the keys of their files, since the cache may have those files' words."""
    import polars as pl

    settings = Params.load(workspace.params).nightly
    for scores in workspace.scores.glob("????-??-??.parquet"):
        if pl.read_parquet(scores, columns=["id"], glob=False)["id"].is_in(list(ids)).any():
            day = Source(path=f"{settings.inbox}/{scores.stem}", columns=settings.columns, encoding=settings.encoding)
            with suppress(EanbsError):  # The day may have left the inbox.
                for row in (each for each in Reader(day, workspace.root, FOR_FEED) if each.id in ids):
                    keys = list(file_keys(row))
                    yield Found(row.id, row.text, keys[0] if keys else ""), keys


def _require_one_post_each(holders: Sequence[_Holder]) -> None:
    """A table without ids numbers its rows, so a small number may name a different post in each."""
    numbered = (post for holder in holders for post in holder.posts if may_be_a_row_number(post.id))
    posts = {(post.id, post.text or post.file) for post in numbered if post.text or post.file}
    for id, count in Counter(id for id, _ in posts).most_common(1):
        if count > 1:
            raise EanbsError(
                f"The id {id} names {count} different posts, and may be only a row's number. Nothing was removed. "
                "To forget them all, add --every-match."
            )
