"""Turn a source whose images are URLs into a folder that every command reads."""

import asyncio
import json
import logging
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.fetching.downloads import Result, download_all
from eanbs.fetching.progress import Progress, name_of
from eanbs.files import claim_folder, replacing, write_bytes
from eanbs.hashing import digest
from eanbs.post import ImageProblem, UnusableImage
from eanbs.preprocessing.formats import file_suffix
from eanbs.preprocessing.image_bytes import read_file
from eanbs.sources.cells import kept_key
from eanbs.sources.image_cells import is_url, names_in_cell
from eanbs.sources.reader import FOR_TRAINING, Reader, Row
from eanbs.sources.snapshot import Snapshot, take_snapshot

log = logging.getLogger(__name__)

TABLE = "posts.jsonl"


def fetch(
    source: Source, folder: Path, allowed_hosts: Collection[str], rate: float, keep: Sequence[str] = ()
) -> Counter[str]:
    """Write the table and its images into `folder`, and return the number of rows with each outcome."""
    reader = Reader(source, Path(), (*FOR_TRAINING, "url", "reach"), keep, for_fetching=True)
    if reader.would_read(folder / TABLE):
        raise EanbsError(f"{folder} holds the input. Choose another --out.")
    with take_snapshot(reader) as posts, ExitStack() as stack:
        if no_column := posts.survey.missing_image_column():
            log.warning("%s.", no_column)
        claim_folder(folder, "download")
        record = folder / ".progress.sqlite"
        try:
            stack.enter_context(FileLock(folder / ".lock", blocking=False))
            for draft in (*folder.glob(".*.part"), *folder.glob("images/.*.part")):
                draft.unlink()
            progress = stack.enter_context(closing(Progress(record)))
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


def _download(posts: Snapshot, folder: Path, allowed_hosts: Collection[str], rate: float, progress: Progress) -> None:
    total = progress.want(url for row in posts for url in _urls(row))
    with tqdm(total=total, desc="Fetching", unit=" URLs", mininterval=2) as bar:

        def unfinished() -> Iterator[str]:
            for url in progress.wanted():
                _, file, is_final = progress.result(url)
                if is_final and (not file or (folder / file).exists()):
                    bar.update()
                else:
                    yield url

        def store(url: str, result: Result) -> None:
            file = _store(result.content, name_of(url), folder) if result.outcome == "ok" else None
            outcome = "not_an_image" if result.outcome == "ok" and not file else result.outcome
            progress.record(url, outcome, file, result.is_final)
            bar.update()

        asyncio.run(download_all(unfinished(), allowed_hosts, rate, progress, store))


def _store(content: bytes, name: str, folder: Path) -> str | None:
    """Save an image, and return its path from the table. A page that only says "not found" is not saved."""
    if not (suffix := file_suffix(content)):
        return None
    write_bytes(folder / (file := f"images/{name}{suffix}"), content)
    return file


def _write_table(posts: Snapshot, folder: Path, progress: Progress) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    with replacing(folder / TABLE) as draft, draft.open("w", encoding="utf-8") as table:
        for row in posts:
            results = [*_copy_own_images(row, folder), *(progress.result(url)[:2] for url in _urls(row))]
            files = [file for _, file in results if file]
            failures = [outcome for outcome, file in results if outcome and not file]
            outcome = ("partial" if failures else "ok") if files else next(iter(failures), "no_media")
            outcomes[outcome] += 1
            kept = {
                key.removeprefix(kept_key("")): cell for key, cell in row.cells.items() if key.startswith(kept_key(""))
            }
            roles = {key: cell for key, cell in row.cells.items() if not key.startswith(kept_key(""))}
            record = {"id": row.id, **kept, **roles, "image": files, "fetched_from": _urls(row), "outcome": outcome}
            print(json.dumps(record, ensure_ascii=False), file=table)
    return outcomes


def _copy_own_images(row: Row, folder: Path) -> Iterator[tuple[str, str | None]]:
    """Copy the images that need no download, so that the folder is whole. Yield each one's outcome and file."""
    for image in row.images:
        if isinstance(image, ImageProblem):
            if not _urls(row):
                yield image.value, None
            continue
        file = None
        with suppress(UnusableImage):
            content = read_file(image)
            file = _store(content, digest(content), folder)
        yield ("ok" if file else "not_an_image"), file
