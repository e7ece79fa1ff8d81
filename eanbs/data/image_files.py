"""From what a row says about its images to files inside the image root."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from eanbs.cache import digest
from eanbs.data.locations import is_remote
from eanbs.errors import EanbsError

Reference = Path | str
"""An image's file, or the reason code for why there is none."""

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".bmp", ".tif", ".tiff")
_NO_VALUE = ("", "[]", "null", "none", "nan", "na", "n/a")


class ImageRoot:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise EanbsError(f"The image folder {folder} does not exist. Check --images.")
        self.folder = folder if is_remote(folder) else folder.resolve()
        self.references = lru_cache(maxsize=2**13)(self._references)
        # One request lists a thousand remote files.
        self._listing = cache(self._list)

    def version(self, image: Reference) -> object:
        """Changes when the file does."""
        if isinstance(image, str):
            return image
        if is_remote(image):
            return self._listing(image.parent).get(image.name)
        try:
            status = image.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def _list(self, folder: Any) -> dict[str, str]:
        try:
            entries = folder.fs.ls(folder.path, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        return {
            posixpath.basename(each["name"]): digest(ascii(each).encode()) for each in entries if each["type"] == "file"
        }

    def _references(self, cell: str) -> tuple[Reference, ...]:
        """A cell holds one path, or several: as a list in brackets, or parted by `|`, `;`, `,` or line breaks."""
        if (cell := cell.strip()).lower() in _NO_VALUE:
            return ()
        if not isinstance(whole := self.find(cell), str):
            return (whole,)
        listed = cell[1:-1] if cell[0] + cell[-1] == "[]" else cell
        # A file's name may hold a comma, so commas part the list only where nothing else does.
        separator = next((mark for mark in (r"(?<=['\"])\s*,", r"[|;\n]") if re.search(mark, listed)), ",")
        names = (name.strip().strip("'\"") for name in re.split(separator, listed))
        return tuple(self.find(name) for name in names if name)

    def find(self, name: str) -> Reference:
        reason = "missing"
        for spelling in _spellings(name):
            if is_remote(self.folder):
                inside = posixpath.normpath(spelling.removeprefix(f"{str(self.folder).rstrip('/')}/"))
                if inside.startswith(("/", "../")) or ":/" in inside:
                    reason = "outside_root"
                elif self.version(path := self.folder / inside):
                    return path
                continue
            try:
                path = Path(os.path.realpath(self.folder / spelling))
                if not path.is_relative_to(self.folder):
                    reason = "outside_root"
                elif path.is_file():
                    return path
            except (OSError, ValueError):
                continue  # Not a possible file name.
        return reason

    def by_stem(self) -> dict[str, Reference]:
        """Every image below the root by its name without folder and extension, as published sets refer to them."""
        files = (path for path in sorted(self.folder.rglob("*")) if path.suffix.lower() in _IMAGE_SUFFIXES)
        return {path.stem.lower(): self.find(str(path)) for path in files}


def _spellings(name: str) -> Iterator[str]:
    name = re.sub(r"\\+", "/", name)
    yield from dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
    if re.match("[A-Za-z]:/", name):
        # A full path from a Windows machine: some end of it lies under the root.
        parts = name.split("/")[-16:]
        yield from ("/".join(parts[start:]) for start in range(1, len(parts)))
