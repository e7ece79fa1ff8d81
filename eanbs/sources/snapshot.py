"""Parse a source once for a whole job."""

import gzip
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from eanbs.post import ImageFile, ImageProblem
from eanbs.sources.locations import locate
from eanbs.sources.reader import Reader, Row
from eanbs.sources.survey import Survey


@dataclass(frozen=True)
class Snapshot:
    """A source's rows as they were read, which a job may go through several times, one pass after another.

    They wait in a temporary file, so that memory does not grow with the source.
    """

    survey: Survey
    _file: IO[bytes]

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
                yield Row(id, cells, tuple(_restore_image(*image) for image in images))


@contextmanager
def take_snapshot(reader: Reader, max_rows: int | None = None) -> Iterator[Snapshot]:
    survey = Survey(reader)
    with TemporaryFile() as file:
        with gzip.open(file, "wt", compresslevel=1, encoding="ascii") as lines:
            for row in islice(reader, max_rows):
                survey.add([row])
                lines.write(json.dumps([row.id, row.cells, [_store_image(image) for image in row.images]]) + "\n")
        yield Snapshot(survey, file)


def _store_image(image: ImageFile) -> tuple[str, str]:
    return ("problem", image.value) if isinstance(image, ImageProblem) else ("file", str(image))


@lru_cache(maxsize=2**13)
def _restore_image(kind: str, value: str) -> ImageFile:
    return ImageProblem(value) if kind == "problem" else locate(value, Path())
