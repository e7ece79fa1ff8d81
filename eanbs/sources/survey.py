"""Scan a whole source, so that data errors show before any slow work starts."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from eanbs.errors import ColumnOption, EanbsError, Option
from eanbs.post import ImageProblem, SpooledImage
from eanbs.sources.reader import Reader, Row

log = logging.getLogger(__name__)

_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)
_FIFTEEN_DIGITS = re.compile(r"\d{15}0+(?:\.0)?")
_NO_IMAGES = ColumnOption("image")
_MAX_ROUND_IDS = 100_000
_ENOUGH_LOST_IMAGES = 10
"""Fewer posts than this say little about whether the image root is wrong."""


@dataclass
class Survey:
    reader: Reader
    rows: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    names_splits: bool = False
    without_image_column: int = 0
    roles: set[str] = field(default_factory=set)
    rounded_ids: int = 0
    _round_ids: dict[str, int] = field(default_factory=dict)
    """Maps each long id that ends in zeros, as a rounded one would, to a hash of its post's text."""
    naming_images: int = 0
    """The number of posts that reference an image."""
    lost_images: int = 0
    """The number of posts whose referenced images are all missing."""
    linked_images: int = 0
    """The number of those posts whose images are URLs."""
    first_lost: str = ""
    image_folders: set[Path] = field(default_factory=set)
    """The folders of labelled posts' images, on which training depends."""

    @classmethod
    def of(cls, reader: Reader) -> "Survey":
        survey = cls(reader)
        survey.add(reader)
        return survey

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.rows += 1
            self.labels[row.cells.get("label", "")] += 1
            self.names_splits |= bool(row.cells.get("split", "").strip())
            self.without_image_column += "image" not in row.cells
            self.rounded_ids += self._is_rounded(row)
            self.roles.update(row.cells)
            if row.images:
                self._add_images(row)

    def _is_rounded(self, row: Row) -> bool:
        """Detect an id that a spreadsheet cut to 15 digits: in E notation, or zero-filled and shared by two texts."""
        if _FIFTEEN_DIGITS.fullmatch(row.id) and (len(self._round_ids) < _MAX_ROUND_IDS or row.id in self._round_ids):
            return self._round_ids.setdefault(row.id, hash(row.text)) != hash(row.text)
        return bool(_ROUNDED_ID.fullmatch(row.id))

    def _add_images(self, row: Row) -> None:
        self.naming_images += 1
        files = [image for image in row.images if not isinstance(image, ImageProblem)]
        if "label" in row.cells:  # A feed may have a folder for each of millions of posts, and needs no such list.
            self.image_folders.update(file.parent for file in files if not isinstance(file, bytes | SpooledImage))
        if not files:
            self.lost_images += 1
            self.linked_images += ImageProblem.URL in row.images
            if not self.first_lost and isinstance(problem := row.images[0], ImageProblem):
                self.first_lost = f"{self.reader.images.folder / row.cells['image'].strip()[:200]} ({problem.value})"

    def require_right_image_root(self) -> None:
        """Raise if most images are missing, unless the user set an image root that contains some of them."""
        source = self.reader.source
        root_is_confirmed = source.format != "table" or (source.images and self.lost_images < self.naming_images)
        if self._most_images_are_lost and self.lost_images >= _ENOUGH_LOST_IMAGES and not root_is_confirmed:
            if 2 * self.linked_images > self.lost_images:
                raise EanbsError(f"{self.describe_urls()}, or use text alone with ", _NO_IMAGES, ".")
            raise EanbsError(
                f"{self._describe_lost_images()} Name the folder that the paths start at with ",
                Option("images"),
                ", or use text alone with ",
                _NO_IMAGES,
                ".",
            )

    def warn(self, reads_images: bool = True) -> None:
        """Log the survey's warnings. Those about images are skipped for a text-only model."""
        path = self.reader.path
        self.reader.report.log(path)
        if self.rounded_ids:
            log.warning(
                f"{self.rounded_ids:,} ids in {path} look like 1.23E+18, or end in zeros and repeat: "
                "a spreadsheet rounded them. Every post is kept, but its id no longer identifies it. "
                "Export the id column as text."
            )
        if unread := self.unread_files():
            log.warning(f"{unread}.")
        if reads_images:
            self._warn_of_images()

    def _warn_of_images(self) -> None:
        if no_column := self.missing_image_column():
            log.warning(f"{no_column}.")
        if self.linked_images:
            log.warning(f"{self.describe_urls()}. Until then they have only their text.")
        if self._most_images_are_lost and self.lost_images > self.linked_images:
            log.warning(
                f"{self._describe_lost_images()} They have only their text. "
                f"If the image root is wrong, set {Option('images')}."
            )

    def describe_urls(self) -> str:
        return (
            f"The image cells of {self.linked_images:,} posts in {self.reader.path} are URLs. "
            "Download them with `eanbs fetch`"
        )

    def missing_image_column(self) -> str | None:
        if not self.without_image_column or "image" in self.reader.source.columns:
            return None
        return (
            f"{self.without_image_column:,} posts in {self.reader.path} have no image column, and are read as text "
            f"alone. Name the column with {ColumnOption('image', 'NAME')}, or say that there is none with {_NO_IMAGES}"
        )

    def unread_files(self) -> str | None:
        if not (files := self.reader.unread_files()):
            return None
        names = ", ".join(path.name for path in files[:5]) + (", ..." if len(files) > 5 else "")
        return f"These files in {self.reader.path} are not read, since they are not named as tables are: {names}"

    @property
    def _most_images_are_lost(self) -> bool:
        return 2 * self.lost_images > self.naming_images

    def _describe_lost_images(self) -> str:
        return (
            f"{self.lost_images:,} of {self.naming_images:,} posts in {self.reader.path} name an image that is not "
            f"there, such as {self.first_lost}."
        )
