"""The posts that a workspace or a desk has been told to forget, so that a table cannot bring them back."""

import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from eanbs.files import write_text
from eanbs.hashing import digest
from eanbs.post import first_usable
from eanbs.preprocessing.image_bytes import read_file
from eanbs.sources.reader import Row

log = logging.getLogger(__name__)

FILE = "forgotten.txt"
FLAG = "forgotten"
"""A row that has been emptied has a cell of this name."""


class Found(NamedTuple):
    """A post that is to be forgotten."""

    id: str
    text: str
    file: str
    """The key of its first file, or nothing."""


def may_be_a_row_number(id: str) -> bool:
    return id.isdigit() and len(id) < 8


def file_keys(row: Row) -> Iterator[str]:
    contents = (first_usable([image], read_file) for image in row.images)
    return (digest(each) for each in contents if isinstance(each, bytes))


class Forgotten:
    """Its file holds only hashes. A post is known by its id, or by its content if the id may be a row's number."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._hashes = set(self._path.read_text().split()) if self._path.exists() else set()

    def add(self, ids: Iterable[str], posts: Iterable[Found]) -> None:
        self._hashes.update(_hash("id", id) for id in ids if not may_be_a_row_number(id))
        for post in (each for each in posts if each.text or each.file):
            self._hashes |= {_hash("text", post.text), _hash("post", post.text, post.file)}
        write_text(self._path, "".join(f"{each}\n" for each in sorted(self._hashes)))

    def has(self, id: str, text: str, files: Iterable[str]) -> bool:
        """The files' keys are asked for only if the text is that of a forgotten post."""
        if not self._hashes:
            return False
        if not may_be_a_row_number(id):
            return _hash("id", id) in self._hashes
        if _hash("text", text) not in self._hashes:
            return False
        return any(_hash("post", text, file) in self._hashes for file in list(files) or [""])

    def emptied(self, rows: Iterable[Row], source: object) -> Iterator[Row]:
        """Yield every row, but of a forgotten post only its id."""
        ids = []
        for row in rows:
            if FLAG not in row.cells and self.has(row.id, row.text, file_keys(row)):
                ids.append(row.id)
                roles = (name for name in row.cells if name.isidentifier())
                row = Row(row.id, dict.fromkeys(roles, "") | {"id": row.id, FLAG: ""}, ())
            yield row
        if ids:
            advice = "They are left out; delete them there too."
            log.warning("%s still holds %d forgotten posts, such as %r. %s", source, len(ids), ids[0], advice)


def _hash(*parts: str) -> str:
    return digest(json.dumps(parts).encode())
