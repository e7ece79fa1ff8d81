"""Find the files that a row names as its images, inside the image root."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from eanbs.errors import EanbsError
from eanbs.hashing import digest
from eanbs.post import ImageFile, ImageProblem
from eanbs.sources.locations import is_remote

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".bmp", ".tif", ".tiff")
_MAX_CELL = 8192
_MAX_IMAGES = 64
_NO_VALUE = ("", "[]", "null", "none", "nan", "na", "n/a")
# A file's name may hold a comma, so bare commas part a list only where nothing else does.
_SEPARATORS = (r"(?<=['\"])\s*,", r"[|;\n]", ",")


class ImageRoot:
    """The local or remote folder at which a source's image paths start, and which they must not leave."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise EanbsError(f"The image folder {folder} does not exist. Check --images.")
        self.folder = folder if is_remote(folder) else folder.resolve()
        self._cached_files = lru_cache(maxsize=2**13)(self._files_in_cell)
        # One request lists a thousand remote files, so each folder is listed once instead of asking for each file.
        self._remote_listing = cache(_list_remote_folder)

    def files_in_cell(self, cell: str) -> tuple[ImageFile, ...]:
        """Read a cell of one path, or of several: as a list in brackets, or parted by `|`, `;`, `,` or line breaks."""
        return self._cached_files(cell) if len(cell) <= _MAX_CELL else (ImageProblem.TOO_LARGE,)

    def _files_in_cell(self, cell: str) -> tuple[ImageFile, ...]:
        cell = cell.strip()
        if cell.lower() in _NO_VALUE:
            return ()
        if not isinstance(whole := self.find(cell), ImageProblem):
            return (whole,)
        listed = cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell
        separator = next((pattern for pattern in _SEPARATORS if re.search(pattern, listed)), ",")
        names = (name.strip().strip("'\"") for name in re.split(separator, listed))
        return tuple(self.find(name) for name in islice(filter(None, names), _MAX_IMAGES))

    def files_by_stem(self) -> dict[str, ImageFile]:
        """Name every image below the root without its folder and extension, as published sets refer to them."""
        files = (path for path in sorted(self.folder.rglob("*")) if path.suffix.lower() in IMAGE_SUFFIXES)
        return {path.stem.lower(): self.find(str(path)) for path in files}

    def find(self, name: str) -> ImageFile:
        problem = ImageProblem.MISSING
        for spelling in _spellings(name):
            found = self._find_remote(spelling) if is_remote(self.folder) else self._find_local(spelling)
            if not isinstance(found, ImageProblem):
                return found
            if found is not ImageProblem.MISSING:
                problem = found
        return problem

    def _find_local(self, name: str) -> ImageFile:
        try:
            path = Path(os.path.realpath(self.folder / name))
            if not path.is_relative_to(self.folder):
                return ImageProblem.OUTSIDE_ROOT
            return path if path.is_file() else ImageProblem.MISSING
        except PermissionError:
            return ImageProblem.UNREADABLE
        except (OSError, ValueError):  # No file can have this name.
            return ImageProblem.MISSING

    def _find_remote(self, name: str) -> ImageFile:
        inside = posixpath.normpath(name.removeprefix(f"{str(self.folder).rstrip('/')}/"))
        if inside.startswith(("/", "../")) or ":/" in inside:
            return ImageProblem.OUTSIDE_ROOT
        path = self.folder / inside
        return path if self.file_version(path) else ImageProblem.MISSING

    def file_version(self, image: ImageFile) -> object:
        """Return a value that changes when the file does, or None if there is no file."""
        if isinstance(image, ImageProblem):
            return None
        if is_remote(image):
            return self._remote_listing(image.parent).get(image.name)
        try:
            status = image.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns


def _list_remote_folder(folder: Any) -> dict[str, str]:
    """Map the name of each file to a hash of what the store says about it."""
    try:
        entries = folder.fs.ls(folder.path, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except Exception as error:  # Each store's client has errors of its own.
        raise EanbsError(f"The store failed to list {folder}: {error}. Run this again once it answers.") from error
    folder.fs.invalidate_cache(folder.path)  # fsspec would search its own copy of the listing for every file.
    files = (entry for entry in entries if entry["type"] == "file")
    return {posixpath.basename(entry["name"]): digest(ascii(entry).encode()) for entry in files}


def _spellings(name: str) -> Iterator[str]:
    """Yield the ways in which a path from another system may be written here."""
    name = re.sub(r"\\+", "/", name)
    yield from dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
    if re.match("[A-Za-z]:/", name):
        # This is a full path from a Windows machine, so some end of it lies under the root.
        parts = name.split("/")[-16:]
        yield from ("/".join(parts[start:]) for start in range(1, len(parts)))
