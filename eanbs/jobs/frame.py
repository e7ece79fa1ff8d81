"""The steps that every batch job takes."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

import pyarrow as pa

from eanbs.errors import EanbsError, Option
from eanbs.jobs.output import Output
from eanbs.jobs.parts import parts_of
from eanbs.jobs.resuming import ChunkJob, fill_parts
from eanbs.sources.reader import Reader
from eanbs.sources.snapshot import Snapshot, take_snapshot

Job = TypeVar("Job", bound=Hashable)
Loaded = TypeVar("Loaded")
Tables = Iterator[pa.Table]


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
    with parts_of(output.path) as parts:
        names = fill_parts(posts, job, parts, scheduler)
        output.require_replaceable()  # The job may have taken hours.
        output.write(finish(lambda: map(parts.read, names)), parts.draft())


def once_per_process(load: Callable[[Job], Loaded]) -> Callable[[Job], Loaded]:
    """Memoize `load` for the latest job. Thread-safe, since a worker may run a job's chunks in several threads."""
    lock, cached = threading.Lock(), lru_cache(maxsize=1)(load)

    def loaded(job: Job) -> Loaded:
        with lock:
            return cached(job)

    return loaded
