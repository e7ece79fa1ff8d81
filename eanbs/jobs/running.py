"""Run a batch job in checkpointed chunks, locally or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Protocol

import pyarrow as pa
from tqdm import tqdm

from eanbs.errors import EanbsError, Option
from eanbs.jobs.checkpoints import Checkpoints, checkpoints_of
from eanbs.jobs.cluster import run_on_cluster
from eanbs.jobs.output import Output
from eanbs.post import Post, SpooledImage
from eanbs.sources.reader import Reader
from eanbs.sources.snapshot import Snapshot, take_snapshot
from eanbs.storage.hashing import digest

log = logging.getLogger(__name__)

CHUNK = 2048
_CHUNK_CHARACTERS = 2**22
"""A chunk of long posts ends early, at this size. Images inside the table count with a sixteenth of their bytes."""
Tables = Iterator[pa.Table]


class ChunkJob(Protocol):
    """Turns a chunk into rows. Its `repr` is in the checkpoint key, so must cover every setting that affects them."""

    def __call__(self, chunk: list[Post], on_post: Callable[[], object] = ..., /) -> pa.Table: ...


def _chunks(posts: Snapshot) -> Iterator[tuple[list[Post], list[object]]]:
    """Yield the posts a chunk at a time, with the versions of their image files."""
    chunk: list[Post] = []
    versions: list[object] = []
    characters = 0
    for row in posts:
        chunk.append(row.post)
        versions += map(posts.reader.images.file_version, row.images)
        characters += sum(map(len, row.cells.values()))
        characters += sum(image.size // 16 for image in row.images if isinstance(image, SpooledImage))
        if len(chunk) == CHUNK or characters >= _CHUNK_CHARACTERS:
            yield chunk, versions
            chunk, versions, characters = [], [], 0
    if chunk:
        yield chunk, versions


def fill_checkpoints(posts: Snapshot, job: ChunkJob, parts: Checkpoints, scheduler: str | None) -> list[str]:
    """Compute and checkpoint each chunk that an earlier run has not, and return the parts' names in order."""
    names = []
    resumed, release = 0, version("eanbs")
    with tqdm(total=len(posts), unit=" posts", mininterval=2, smoothing=0) as progress:

        def unfinished() -> Iterator[tuple[str, list[Post]]]:
            nonlocal resumed
            for chunk, versions in _chunks(posts):
                # The name hashes all inputs, so a changed table, image, model or option invalidates the checkpoint.
                names.append(digest(ascii((release, job, chunk, versions)).encode()))
                if parts.is_whole(names[-1]):
                    resumed += len(chunk)
                    progress.initial = resumed  # The rate and the time left count only this run's work.
                    progress.update(len(chunk))
                else:
                    yield names[-1], chunk

        if scheduler:
            finished = run_on_cluster(
                scheduler, (((name, len(chunk)), partial(job, chunk)) for name, chunk in unfinished())
            )
        else:
            finished = (((name, 0), job(chunk, progress.update)) for name, chunk in unfinished())
        for (name, uncounted), table in finished:
            parts.write(name, table)
            progress.update(uncounted)
    if resumed:
        log.info("Resumed: %s posts were already done.", f"{resumed:,}")
    return names


@contextmanager
def posts_for(reader: Reader, output: Output, reads_images: bool = True) -> Iterator[Snapshot]:
    """Yield a snapshot of a job's posts, after checking that the output is safe to write and the image root right."""
    if reader.would_read(output.path):
        raise EanbsError(f"{output.path} is the input, or lies among its tables. Choose another ", Option("out"), ".")
    output.require_replaceable()
    with take_snapshot(reader) as posts:
        posts.survey.require_right_image_root()
        posts.survey.warn(reads_images)
        yield posts


def run_job(
    job: ChunkJob,
    posts: Snapshot,
    output: Output,
    scheduler: str | None,
    finish: Callable[[Callable[[], Tables]], Tables],
) -> None:
    """Run a job and write its rows. `finish` yields them, given a function that reads the finished chunks in order."""
    with checkpoints_of(output.path) as parts:
        names = fill_checkpoints(posts, job, parts, scheduler)
        output.require_replaceable()  # The job may have taken hours.
        output.write(finish(lambda: map(parts.read, names)), parts.draft())
