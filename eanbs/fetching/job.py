"""Turn a source whose images are URLs into a folder that every command reads."""

import asyncio
import json
import logging
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from eanbs.config import Source
from eanbs.cores import CORES
from eanbs.errors import EanbsError
from eanbs.fetching.downloads import Result, download_all
from eanbs.fetching.progress import DownloadLog, name_of
from eanbs.fetching.storing import Stored, copy_own, examine, keep_if_valid
from eanbs.post import ImageProblem
from eanbs.sources.files.cells import kept_key
from eanbs.sources.image_cells import is_url, names_in_cell
from eanbs.sources.reader import FOR_TRAINING, Reader, Row
from eanbs.sources.roles.columns import plain
from eanbs.sources.snapshot import Snapshot, take_snapshot
from eanbs.storage.files import atomic_path, claim_folder

log = logging.getLogger(__name__)

TABLE = "posts.jsonl"
IMAGES = "images"


def fetch(
    source: Source, folder: Path, allowed_hosts: Collection[str], rate: float, keep: Sequence[str] = ()
) -> Counter[str]:
    """Write the table and its images into `folder`, and return the number of rows with each outcome."""
    reader = Reader(source, Path(), (*FOR_TRAINING, "url", "reach"), keep, for_fetching=True)
    if reader.would_read(folder / TABLE):
        raise EanbsError(f"{folder} holds the input. Choose another --out.")
    with take_snapshot(reader) as posts, ExitStack() as stack:
        reader.report.log(reader.path)
        if no_column := posts.survey.missing_image_column():
            log.warning("%s.", no_column)
        claim_folder(folder, "download")
        (folder / IMAGES).mkdir(exist_ok=True)
        record = folder / ".progress.sqlite"
        try:
            stack.enter_context(FileLock(folder / ".lock", blocking=False))
            for draft in (*folder.glob(".*.part"), *folder.glob(f"{IMAGES}/.*.part")):
                draft.unlink()
            progress = stack.enter_context(closing(DownloadLog(record)))
            _download(posts, folder, allowed_hosts, rate, progress)
            outcomes = _write_table(posts, folder, progress)
        except Timeout as error:
            raise EanbsError(f"Another job is fetching into {folder}. Wait for it, or choose another --out.") from error
        except sqlite3.Error as error:
            raise EanbsError(f"Cannot use {record}: {error}. Make room, or delete that file.") from error
    log.info("Wrote %s: %s", folder / TABLE, ", ".join(f"{count:,} {name}" for name, count in outcomes.most_common()))
    if "private_address" in outcomes:
        log.warning("Some links lead to this machine or a private network. To trust such a host, use --allow-host.")
    return outcomes


def _urls(row: Row) -> list[str]:
    if ImageProblem.URL not in row.images and ImageProblem.OUTSIDE_ROOT not in row.images:
        return []
    return [name for name in names_in_cell(row.cells["image"]) if is_url(name) and not name.startswith("file:")]


def _download(
    posts: Snapshot, folder: Path, allowed_hosts: Collection[str], rate: float, progress: DownloadLog
) -> None:
    progress.upgrade(lambda file: (folder / file).exists() and examine(folder / file)[0] == "ok")
    total = progress.want(url for row in posts for url in _urls(row))
    with tqdm(total=total, desc="Fetching", unit=" URLs", mininterval=2) as bar, ThreadPoolExecutor(CORES) as checkers:

        def unfinished(host: str) -> Iterator[str]:
            for url in progress.wanted(host):
                _, file, is_final = progress.result(url)
                if is_final and (not file or (folder / file).exists()):
                    bar.update()
                else:
                    yield url

        async def store(url: str, result: Result, draft: Path) -> None:
            if result.outcome == "ok":
                outcome, file = await asyncio.wrap_future(checkers.submit(keep_if_valid, draft, name_of(url)))
                # A maintenance page or a truncated file may be transient, so a later run retries it.
                progress.record(url, outcome, file, is_final=file is not None)
            else:
                progress.record(url, result.outcome, None, result.is_final)
            bar.update()

        by_host = map(unfinished, progress.hosts())
        asyncio.run(download_all(by_host, folder / IMAGES, allowed_hosts, rate, progress, store))


def _write_table(posts: Snapshot, folder: Path, progress: DownloadLog) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    with atomic_path(folder / TABLE) as draft, draft.open("w", encoding="utf-8") as table:
        for row in posts:
            results = [*_copy_own_images(row, folder), *(progress.result(url)[:2] for url in _urls(row))]
            files = [file for _, file in results if file]
            failures = [outcome for outcome, file in results if outcome and not file]
            outcome = ("partial" if failures else "ok") if files else next(iter(failures), "no_media")
            outcomes[outcome] += 1
            ours = {"image": files, "fetched_from": _urls(row), "outcome": outcome}
            print(json.dumps(_with_its_columns(row, ours), ensure_ascii=False), file=table)
    return outcomes


def _with_its_columns(row: Row, ours: Mapping[str, object]) -> dict[str, object]:
    """Build a record keyed by role. An input column that collides with a role or with `ours` gets a prefix."""
    record = (
        {"id": row.id} | {key: cell for key, cell in row.cells.items() if not key.startswith(kept_key(""))} | {**ours}
    )
    kept = {key.removeprefix(kept_key("")): cell for key, cell in row.cells.items() if key.startswith(kept_key(""))}
    taken = set(map(plain, record))  # Column matching ignores case and punctuation.
    for own_name, cell in kept.items():
        name = own_name
        while plain(name) in taken or name in record or (name != own_name and name in kept):
            name = f"input_{name}"
        record[name] = cell
    return record


def _copy_own_images(row: Row, folder: Path) -> Iterator[Stored]:
    """Copy the images that need no download, so that the folder is self-contained."""
    for image in row.images:
        if not isinstance(image, ImageProblem):
            yield copy_own(image, folder / IMAGES)
        elif not _urls(row):
            yield image.value, None
