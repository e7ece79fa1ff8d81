"""Tombstones for the posts deleted from a workspace or a desk, so that re-reading a table cannot restore them."""

import json
import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from eanbs.post import first_usable
from eanbs.preprocessing.images.image_bytes import read_file
from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS
from eanbs.sources.reader import Row
from eanbs.storage.files import write_text
from eanbs.storage.hashing import digest

log = logging.getLogger(__name__)

FILE = "forgotten.txt"
FLAG = "forgotten"
"""The name of the cell that marks an emptied row."""


@dataclass(frozen=True)
class ForgetRequest:
    """A request to forget the posts that have one of `ids` and whose text contains `words`."""

    ids: Collection[str]
    words: str = ""

    def has(self, id: str, text: str) -> bool:
        return id in self.ids and self.words in text


class FoundPost(NamedTuple):
    """A post that is to be forgotten."""

    id: str
    text: str
    files: frozenset[str]
    """The keys of its files."""


def comparable(text: str) -> str:
    """Truncate and strip a text to the part that every store keeps, so that stored copies compare equal."""
    return text[:MAX_CHARACTERS].strip()


def file_keys(row: Row) -> Iterator[str]:
    contents = (first_usable([image], read_file) for image in row.images)
    return (digest(content) for content in contents if isinstance(content, bytes))


class Forgotten:
    """The tombstones, stored only as hashes. A post is identified by its id plus its text, or else its image."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._hashes = set(self._path.read_text().split()) if self._path.exists() else set()

    def add(self, ids: Iterable[str], posts: Iterable[FoundPost]) -> None:
        self._hashes.update(_hash("asked", id) for id in ids)
        for id, text, files in posts:
            self._hashes.add(_hash("said", id, comparable(text)))
            self._hashes.update(_hash("showed", id, file) for file in files or [""] if not comparable(text))
        write_text(self._path, "".join(f"{each}\n" for each in sorted(self._hashes)))

    def was_asked_for(self, id: str) -> bool:
        return not self._hashes.isdisjoint((_hash("asked", id), _hash("id", id)))

    def has(self, id: str, text: str, files: Iterable[str]) -> bool:
        """Tell whether a post was forgotten. `files` is consumed only if the id and text do not decide."""
        if not self._hashes:
            return False
        if _hash("said", id, comparable(text)) not in self._hashes:
            return self._had_before(id, text, files)
        # An image may have been fetched or deleted since, so one that is missing on either side still matches.
        keys = [] if comparable(text) else list(files)
        return not keys or any(_hash("showed", id, file) in self._hashes for file in [*keys, ""])

    def _had_before(self, id: str, text: str, files: Iterable[str]) -> bool:
        """Match a 0.4.0 tombstone: the id alone, or the content alone if the id is a number of under eight digits."""
        if not id.isdigit() or len(id) >= 8:
            return _hash("id", id) in self._hashes
        is_known = _hash("text", text) in self._hashes
        return is_known and any(_hash("post", text, file) in self._hashes for file in [*files, ""])

    def emptied(self, rows: Iterable[Row], source: object) -> Iterator[Row]:
        """Yield every row, with forgotten posts blanked except for their ids."""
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
