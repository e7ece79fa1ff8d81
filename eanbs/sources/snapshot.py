"""Parse a source once for a whole job."""

import gzip
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

from eanbs.post import ImageFile, ImageProblem, SpooledImage
from eanbs.sources.files.locations import is_remote, locate
from eanbs.sources.forgotten import Forgotten
from eanbs.sources.reader import Reader, Row
from eanbs.sources.survey import Survey
from eanbs.storage.changes import unchanged
from eanbs.storage.files import reporting_a_full_disk
from eanbs.storage.hashing import digest


@dataclass(frozen=True)
class Snapshot:
    """A source's parsed rows, which a job may iterate over several times, though not concurrently.

    They are spooled to a temporary file, so that memory does not grow with the source.
    """

    survey: Survey
    _file: IO[bytes]
    _spool: IO[bytes]
    """A second temporary file, for the images that were embedded in the table."""

    @property
    def reader(self) -> Reader:
        return self.survey.reader

    def __len__(self) -> int:
        return self.survey.rows

    def __iter__(self) -> Iterator[Row]:
        self._file.seek(0)
        with gzip.open(self._file, "rb") as lines:
            for line in lines:
                id, cells, images = json.loads(line)
                yield Row(id, cells, tuple(_restore_image(self._spool, *image) for image in images))

    def images_unchanged(self) -> AbstractContextManager[object]:
        """Fail if an image file changes during the block, which a job that reads each image twice must not allow."""

        def version(_: str) -> int:
            return sum(hash(self.reader.images.file_version(image)) for row in self for image in row.images)

        return unchanged([f"An image of {self.reader.path}"], "the job ran", version)


@contextmanager
def take_snapshot(
    reader: Reader, max_rows: int | None = None, forgotten: Forgotten | None = None
) -> Iterator[Snapshot]:
    """Read a source into temporary files, surveying it on the way. Forgotten posts are blanked."""
    rows = forgotten.emptied(reader, reader.path) if forgotten else reader
    survey = Survey(reader)
    local_tables = [table for table in reader.tables if not is_remote(table)]  # Remote writes are atomic.
    with TemporaryFile() as file, TemporaryFile(buffering=0) as spool:
        with (
            unchanged(local_tables, "it was read"),
            reporting_a_full_disk(Path(gettempdir())),
            # With a separate writer, closing `file` does not retry a flush that failed on a full disk.
            open(file.fileno(), "wb", closefd=False) as writer,
            gzip.open(writer, "wt", compresslevel=1, encoding="ascii") as lines,
        ):
            for row in islice(rows, max_rows):
                survey.add([row])
                images = [_store_image(spool, image) for image in row.images]
                lines.write(json.dumps([row.id, row.cells, images]) + "\n")
        yield Snapshot(survey, file, spool)


def _store_image(spool: IO[bytes], image: ImageFile) -> tuple[object, ...]:
    if isinstance(image, bytes):
        offset, rest = spool.tell(), memoryview(image)
        while rest:
            rest = rest[spool.write(rest) :]
        return "spooled", digest(image), len(image), offset
    return ("problem", image.value) if isinstance(image, ImageProblem) else ("file", str(image))


def _restore_image(spool: IO[bytes], kind: str, value: str, size: int = 0, offset: int = 0) -> ImageFile:
    if kind == "spooled":
        return SpooledImage(value, size, spool.fileno(), offset)
    return ImageProblem(value) if kind == "problem" else _locate(value)


_locate = lru_cache(maxsize=2**13)(locate)
