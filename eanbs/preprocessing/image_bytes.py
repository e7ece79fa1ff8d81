"""Read an image's bytes, wherever they are stored."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eanbs.errors import EanbsError
from eanbs.post import ImageProblem, SpooledImage, StoredImage, UnusableImage
from eanbs.preprocessing.budget import Budget

MAX_BYTES = 64 * 2**20

_BYTES = Budget(8 * MAX_BYTES)


@contextmanager
def reading(file: StoredImage) -> Iterator[bytes]:
    """Yield a file's bytes. A thread waits here while others hold too many."""
    if isinstance(file, bytes):
        yield file
        return
    with _naming_failures(file):
        size = _size_of(file)
    if size > MAX_BYTES:
        raise UnusableImage(ImageProblem.TOO_LARGE)
    with _BYTES.holding(size):
        with _naming_failures(file):
            content = file.read_bytes() if _is_local(file) else file.fs.cat_file(file.path)  # type: ignore[union-attr]
        yield content


def read_file(file: StoredImage) -> bytes:
    with reading(file) as content:
        return content


def _is_local(file: object) -> bool:
    return isinstance(file, os.PathLike | SpooledImage)


def _size_of(file: Any) -> int:
    if isinstance(file, SpooledImage):
        return file.size
    if _is_local(file):
        size = file.stat().st_size if file.is_file() else None
    else:  # Only the store's own "not found" makes an image missing. fsspec's `isfile` would say that of any failure.
        details = file.fs.info(file.path)
        size = details["size"] if details["type"] == "file" else None
    if size is None:
        raise FileNotFoundError(file)
    return size


@contextmanager
def _naming_failures(file: StoredImage) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UnusableImage(ImageProblem.MISSING) from error
    except Exception as error:  # Each store's client has errors of its own.
        if _is_local(file):
            raise UnusableImage(ImageProblem.UNREADABLE) from error
        raise EanbsError(f"The store failed to give {file!s}: {error}. Run this again once it answers.") from error
