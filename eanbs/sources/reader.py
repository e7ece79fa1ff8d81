"""Read a source's rows, whatever its format."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from eanbs.config import Role, Source
from eanbs.errors import EanbsError
from eanbs.post import ImageFile, Post
from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS
from eanbs.sources.files.cells import Cells
from eanbs.sources.files.locations import is_remote, locate
from eanbs.sources.formats import FIND_TABLES, READ, Files, other_files
from eanbs.sources.image_files import ImageRoot
from eanbs.sources.roles.columns import Columns
from eanbs.sources.roles.mapped_table import MappingReport
from eanbs.storage.hashing import digest

Roles = tuple[Role, ...]

FOR_FEED: Roles = ("text", "id", "image")
FOR_SCORING: Roles = (*FOR_FEED, "url", "reach")
FOR_REVIEW: Roles = (*FOR_SCORING, "event", "created_at")
FOR_TRAINING: Roles = ("text", "id", "image", "event", "created_at", "label", "split")


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    cells: Cells
    images: tuple[ImageFile, ...]

    @property
    def text(self) -> str:
        return self.cells.get("text", "")

    @property
    def post(self) -> Post:
        return Post(self.text[:MAX_CHARACTERS], self.images, self.id)


class Reader:
    """Yields a source's rows, with the cells of `roles` and of the `keep` columns. Paths are relative to `base`."""

    def __init__(
        self, source: Source, base: Path, roles: Roles, keep: Sequence[str] = (), for_fetching: bool = False
    ) -> None:
        self.source, self.keep = source, tuple(dict.fromkeys(keep))
        self.path = locate(source.path, base)
        if not self.path.exists():
            raise EanbsError(f"{self.path} does not exist.")
        self.tables = FIND_TABLES[source.format](self.path)
        own_folder = self.path if self.path.is_dir() else self.path.parent
        self.images = ImageRoot(locate(source.images, base) if source.images else own_folder)
        needed = {"text"} if for_fetching else {"text", "label"}
        if source.images:  # A user who names a folder of images expects them to be read.
            needed.add("image")
        self._columns = Columns(
            required=tuple(role for role in roles if role in needed),
            optional=tuple(role for role in roles if role not in needed),
            named=source.columns,
            keep=self.keep,
            keep_all=for_fetching,
            numbered_labels=any(value.strip().isdigit() for value in (*source.fake, *source.real, *source.skip)),
        )
        self.report = MappingReport()
        """The mappings and warnings of the latest pass over the rows."""

    def __iter__(self) -> Iterator[Row]:
        self.report = MappingReport()
        files = Files(self.path, self.tables, self.images, self._columns, self.source.encoding, self.report)
        for number, (cells, images) in enumerate(READ[self.source.format](files), 1):
            yield Row(cells.get("id", str(number)), cells, images)

    def unread_files(self) -> list[Path]:
        """List the files in a folder of tables that are not read, and that a user may expect to be."""
        return other_files(self.path) if self.source.format == "table" and self.path.is_dir() else []

    def would_read(self, path: Path) -> bool:
        """Tell whether writing a table to `path` would overwrite this source, or add a table to its folder."""
        own, other = (str(each if is_remote(each) else each.resolve()).rstrip("/") for each in (self.path, path))
        folders = {own, *(str(table.parent if is_remote(table) else table.parent.resolve()) for table in self.tables)}
        in_a_folder = self.path.is_dir() and self.source.format == "table" and other.rpartition("/")[0] in folders
        return other == own or in_a_folder


def sample_rows(rows: Iterable[Row], count: int) -> list[Row]:
    """Return the `count` rows with the lowest hashes: a uniform sample, stable when rows are added or reordered."""
    return heapq.nsmallest(count, rows, key=lambda row: digest(ascii((row.id, row.text)).encode()))
