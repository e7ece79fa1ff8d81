"""Resolve a row's image paths to files inside the image root."""

import os
import posixpath
import re
import sys
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from eanbs.errors import EanbsError, Option
from eanbs.post import ImageFile, ImageProblem, SpooledImage
from eanbs.sources.files.locations import is_remote
from eanbs.sources.image_cells import decode_data_uri, is_blank, is_data_uri, is_url, names_in_cell
from eanbs.storage.hashing import digest

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".heic", ".heif")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi")
_MAX_CELL = 65_536
_MAX_NAME = 4096


class ImageRoot:
    """The local or remote folder against which a source's image paths resolve, and which they must not escape."""

    def __init__(self, folder: Path, confined: bool = True) -> None:
        """Pass `confined=False` only for trusted paths, since it allows path traversal out of the folder."""
        if not folder.is_dir():
            raise EanbsError(f"The image folder {folder} does not exist. Check ", Option("images"), ".")
        self.folder = folder if is_remote(folder) else folder.resolve()
        self._confined = confined
        self._lost_starts: dict[int, str] = {}
        self._cached_files = lru_cache(maxsize=2**12)(self._files_in_cell)
        # One request lists a thousand remote files, so each folder is listed once instead of asking for each file.
        self._remote_listing = cache(_list_remote_folder)

    def files_in_cell(self, cell: str) -> tuple[ImageFile, ...]:
        if len(cell) <= _MAX_NAME:
            return self._cached_files(cell)
        return self._files_in_cell(cell) if len(cell) <= _MAX_CELL or ";base64," in cell else (ImageProblem.TOO_LARGE,)

    def _files_in_cell(self, cell: str) -> tuple[ImageFile, ...]:
        if is_blank(cell):
            return ()
        # Try the whole cell first, since a file name may contain a delimiter.
        if "data:" not in cell and not isinstance(whole := self.find(cell.strip()), ImageProblem):
            return (whole,)
        return tuple(map(self.find, names_in_cell(cell)))

    def files_by_stem(self) -> dict[str, ImageFile]:
        """Index the images below the root by lower-case file stem, which is how published datasets refer to them."""
        files = (path for path in sorted(self.folder.rglob("*")) if path.suffix.lower() in IMAGE_SUFFIXES)
        return {path.stem.lower(): self.find(str(path)) for path in files}

    def find(self, name: str) -> ImageFile:
        """Resolve one path, URL or data URI to an image, or to the reason why there is none."""
        if is_data_uri(name):
            return decode_data_uri(name)
        if name.startswith("file://"):
            name = re.sub("^/(?=[A-Za-z]:)", "", unquote(name.removeprefix("file://")))
        elif is_url(name) and not name.startswith(f"{str(self.folder).rstrip('/')}/"):
            return ImageProblem.URL if name.lower().startswith(("http", "ftp")) else ImageProblem.OUTSIDE_ROOT
        if len(name) > _MAX_NAME:
            return ImageProblem.MISSING
        problem = ImageProblem.MISSING
        for spelling, lost_start in _spellings(name):
            found = self._find_remote(spelling) if is_remote(self.folder) else self._find_local(spelling)
            if not isinstance(found, ImageProblem):
                return self._only_for(name, lost_start, found) if lost_start else found
            if found is not ImageProblem.MISSING:
                problem = found
        return problem

    def _only_for(self, name: str, lost_start: str, file: ImageFile) -> ImageFile:
        """Return `file`, unless a path with a different stripped prefix already matched it: one of them is wrong."""
        if (earlier := self._lost_starts.setdefault(hash(file), sys.intern(lost_start))) != lost_start:
            raise EanbsError(
                f"{name} and a path that starts at {earlier} would both be {file!s}. ",
                "Make the paths relative, or name a folder that has all of theirs with ",
                Option("images"),
                ".",
            )
        return file

    def _find_local(self, name: str) -> ImageFile:
        try:
            path = Path(os.path.realpath(self.folder / name))
            if self._confined and not path.is_relative_to(self.folder):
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
        """Return a value that changes when the file does, or None if this is no file."""
        if isinstance(image, ImageProblem | bytes | SpooledImage):
            return None
        if is_remote(image):
            return self._remote_listing(image.parent).get(image.name)
        try:
            status = image.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns


def _list_remote_folder(folder: Any) -> dict[str, str]:
    """Map each file's name to a hash of its listing metadata."""
    try:
        entries = folder.fs.ls(folder.path, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except Exception as error:  # Each storage client raises its own exception types.
        raise EanbsError(f"The store failed to list {folder}: {error}. Run this again once it answers.") from error
    folder.fs.invalidate_cache(folder.path)  # fsspec would search its own copy of the listing for every file.
    files = (entry for entry in entries if entry["type"] == "file")
    return {posixpath.basename(entry["name"]): digest(ascii(entry).encode()) for entry in files}


def _spellings(name: str) -> Iterator[tuple[str, str]]:
    """Yield candidate local forms of a path from another system, each with the prefix that was stripped from it."""
    name = re.sub(r"\\+", "/", name)
    forms = list(dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]))
    yield from ((form, "this machine's root" if name.startswith("/") else "") for form in forms)
    if re.match("[A-Za-z]:/|/", name) and not os.path.lexists(name):
        # An absolute path from another machine: one of its suffixes may exist under the root.
        for parts in (form.split("/") for form in forms):
            for start in range(max(1, len(parts) - 15), len(parts)):
                yield "/".join(parts[start:]), unicodedata.normalize("NFC", "/".join(parts[:start])) or "/"
    if not name.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES):  # It may be an image's id.
        yield from ((name + spelled, "") for suffix in IMAGE_SUFFIXES[:5] for spelled in (suffix, suffix.upper()))
