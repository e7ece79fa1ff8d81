"""Posts from a user's table, or from MediaEval or Weibo as published."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from eanbs.config import Role, Source
from eanbs.data.columns import Columns
from eanbs.data.delimited import read_lines
from eanbs.data.image_files import ImageRoot, Reference
from eanbs.data.locations import is_remote, locate
from eanbs.data.tables import TABLE_SUFFIXES, Cells, EmptyTable, read_table
from eanbs.errors import EanbsError

log = logging.getLogger(__name__)

ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)
_MEDIAEVAL_TABLES = re.compile(r"(tweets|posts)\w*\.txt", re.IGNORECASE)
_WEIBO_TABLES = re.compile(r"(train|test)_(rumor|nonrumor)\.txt")


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    cells: Cells
    images: tuple[Reference, ...]


@dataclass(frozen=True)
class Survey:
    rows: int
    splits: bool
    """Whether any row names its split."""
    labels: Counter[str]
    image_folders: frozenset[Path]
    warnings: list[str]

    def warn(self) -> None:
        for warning in self.warnings:
            log.warning("%s", warning)


def is_table(path: Path) -> bool:
    """Not a hidden file, nor the lock file of an open workbook."""
    return path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith((".", "~$")) and path.is_file()


class Reader:
    """One source's rows. With `labelled` unset, only id, text and image are read, and if `dated` the date and event."""

    def __init__(self, source: Source, base: Path, labelled: bool, dated: bool = False) -> None:
        self.source = source
        self.path = locate(source.path, base)
        if not self.path.exists():
            raise EanbsError(f"{self.path} does not exist.")
        if source.format != "table" and not self.path.is_dir():
            raise EanbsError(f"{self.path} is a file. For the format {source.format}, name the set's folder.")
        default_root = self.path if self.path.is_dir() else self.path.parent
        self.root = ImageRoot(locate(source.images, base) if source.images else default_root)
        required: tuple[Role, ...] = ("text", "label") if labelled else ("text",)
        image: tuple[Role, ...] = ("image",)
        context: tuple[Role, ...] = (
            ("event", "created_at", "split") if labelled else ("event", "created_at") if dated else ()
        )
        self._columns = Columns(
            required + (image if source.images else ()),
            ("id", *(() if source.images else image), *context),
            source.columns,
        )

    def tables(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        if self.source.format == "table":
            if not (found := sorted(filter(is_table, self.path.iterdir()), key=str)):
                raise EanbsError(f"{self.path} holds no table. Name one, or give the set's --format.")
            return found
        pattern = _MEDIAEVAL_TABLES if self.source.format == "mediaeval" else _WEIBO_TABLES
        found = [path for path in self.path.rglob("*.txt") if pattern.fullmatch(path.name)]
        # MediaEval 2016 ships the test posts twice: with and without their labels.
        found = [path for path in found if path.with_stem(f"{path.stem}_groundtruth") not in found]
        if not found:
            example = "tweets.txt or posts.txt" if self.source.format == "mediaeval" else "train_rumor.txt"
            raise EanbsError(f"{self.path} holds no file such as {example}. Name the set's folder as published.")
        return sorted(found, key=lambda path: (self._is_test(path), path))

    def would_read(self, path: Path) -> bool:
        """Whether a table written to `path` would be, or join, this source."""
        own, other = (str(each if is_remote(each) else each.resolve()).rstrip("/") for each in (self.path, path))
        return other == own or (self.source.format == "table" and other.rpartition("/")[0] == own)

    def __iter__(self) -> Iterator[Row]:
        readers = {"table": self._table, "mediaeval": self._mediaeval, "weibo": self._weibo}
        for number, (cells, images) in enumerate(readers[self.source.format](), 1):
            yield Row(cells.get("id", str(number)), cells, images)

    def survey(self, tolerant: bool = False) -> Survey:
        """Read every row once, so that a fault in the table shows before any slow work starts.

        Mostly missing images look like a wrong image root, and stop the job unless it is `tolerant`.
        """
        rows = named = lost = rounded = 0
        splits = image_column = False
        labels: Counter[str] = Counter()
        folders: set[str] = set()
        example = ""
        for row in self:
            rows += 1
            splits = splits or bool(row.cells.get("split", "").strip())
            image_column = image_column or "image" in row.cells
            labels[row.cells.get("label", "")] += 1
            rounded += bool(ROUNDED_ID.fullmatch(row.id))
            named += bool(row.images)
            files = [str(image) for image in row.images if not isinstance(image, str)]
            if "label" in row.cells:  # Only training tracks them, and there may be one for each post.
                folders.update(file.rpartition("/")[0] for file in files)
            if row.images and not files:
                lost += 1
                example = example or f"{self.root.folder / row.cells['image'].strip()[:200]} ({row.images[0]})"
        warnings = []
        if rounded:
            warnings.append(
                f"{rounded:,} ids in {self.path} look like 1.23E+18: a spreadsheet rounded them. Every post is kept, "
                "but its id no longer identifies it. Export the id column as text."
            )
        if not image_column and "image" not in self.source.columns:
            warnings.append(f"{self.path} has no image column, so its posts are text alone. See --column image=NAME.")
        if 2 * lost > named:
            message = f"{lost:,} of {named:,} posts in {self.path} name an image that is not there, such as {example}."
            # A root that the user named and that holds some of the images is not a slip, and a few rows prove little.
            confirmed = self.source.format != "table" or (self.source.images and lost < named)
            if not (confirmed or tolerant) and lost >= 10:
                raise EanbsError(
                    f"{message} Name the folder that the paths start at with --images, "
                    "or use text alone with --column image=."
                )
            warnings.append(f"{message} They have only their text. If the image root is wrong, set --images.")
        return Survey(rows, splits, labels, frozenset(map(Path, folders)), warnings)

    def _is_test(self, table: Path) -> bool:
        return "test" in str(table.relative_to(self.path.parent if table.parent == self.path else self.path)).lower()

    def _table(self) -> Iterator[tuple[Cells, tuple[Reference, ...]]]:
        empty = []
        for table in (tables := self.tables()):
            try:
                rows = read_table(table, self._columns, self.source.encoding)
            except EmptyTable as error:  # A quiet hour in a folder of hourly exports.
                empty.append(error)
                continue
            for cells in rows:
                yield cells, self.root.references(cells.get("image", ""))
        if len(empty) == len(tables):
            raise empty[0]

    def _mediaeval(self) -> Iterator[tuple[Cells, tuple[Reference, ...]]]:
        files = self.root.by_stem()
        for table in self.tables():
            split = "test" if self._is_test(table) else "train"
            for cells in read_table(table, self._columns, self.source.encoding, quoting=False):
                names = [name.strip().lower() for name in cells.get("image", "").split(",") if name.strip()]
                event = re.sub(r"_(fake|real|video).*|_\d+$", "", names[0]) if names else ""
                cells["event"] = "sandy" if event in ("sandya", "sandyb") else event
                cells["text"] = cells.get("text", "").replace("\\n", "\n")
                cells["split"] = split
                if cells.get("label", "").strip() == "humor":  # The official task counts it as fake.
                    cells["label"] = "fake"
                yield cells, tuple(files.get(name, "missing") for name in names)

    def _weibo(self) -> Iterator[tuple[Cells, tuple[Reference, ...]]]:
        files = self.root.by_stem()
        for table in self.tables():
            split, label = table.stem.split("_")
            lines = (line.rstrip("\r\n") for line in read_lines(table, self.source.encoding))
            for number, (details, links, text) in enumerate(zip_longest(lines, lines, lines, fillvalue="")):
                fields = details.split("|")
                if len(fields) < 15:
                    if not details + links + text:
                        continue
                    raise EanbsError(f"Line {3 * number + 1} of {table} should start a post, with 15 fields.")
                names = [link.rpartition("/")[2] for link in links.split("|") if link not in ("null", "")]
                cells: Cells = {"id": fields[0], "text": text, "label": label, "split": split, "created_at": fields[4]}
                cells["image"] = names[0] if names else ""
                yield cells, tuple(files.get(name.partition(".")[0].lower(), "missing") for name in names)
