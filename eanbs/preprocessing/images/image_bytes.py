"""Read an image's bytes, wherever they are stored."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eanbs.errors import EanbsError
from eanbs.post import ImageProblem, SpooledImage, StoredImage, UnusableImage
from eanbs.preprocessing.images.semaphore import WeightedSemaphore
from eanbs.preprocessing.images.video import container_of, key_frame_video

MAX_BYTES = 64 * 2**20
MAX_VIDEO_BYTES = 8 * 2**30
"""Ten minutes from a phone take about half of this, at 4K."""

_BYTES = WeightedSemaphore(8 * MAX_BYTES)


@contextmanager
def reading(file: StoredImage) -> Iterator[bytes]:
    """Yield a file's bytes, or a key-frame copy of a large video. Block while the shared byte budget is used up."""
    if isinstance(file, bytes):
        yield file
        return
    with _translating_errors(file):
        size = _size_of(file)
    if size > MAX_BYTES:
        yield _small_copy_of_video(file, size)
        return
    with _BYTES.holding(size):
        with _translating_errors(file):
            content = file.read_bytes() if _is_local(file) else file.fs.cat_file(file.path)  # type: ignore[union-attr]
        yield content


def read_file(file: StoredImage) -> bytes:
    with reading(file) as content:
        return content


def _small_copy_of_video(file: Any, size: int) -> bytes:
    if size <= MAX_VIDEO_BYTES and not isinstance(file, SpooledImage):
        with _translating_errors(file), file.open("rb") as opened:
            if container_of(opened.read(12)):
                opened.seek(0)
                return key_frame_video(opened)
    raise UnusableImage(ImageProblem.TOO_LARGE)


def _is_local(file: object) -> bool:
    return isinstance(file, os.PathLike | SpooledImage)


def _size_of(file: Any) -> int:
    if isinstance(file, SpooledImage):
        return file.size
    if _is_local(file):
        size = file.stat().st_size if file.is_file() else None
    else:  # Only a real "not found" means missing. fsspec's `isfile` returns False on any failure.
        details = file.fs.info(file.path)
        size = details["size"] if details["type"] == "file" else None
    if size is None:
        raise FileNotFoundError(file)
    return size


@contextmanager
def _translating_errors(file: StoredImage) -> Iterator[None]:
    try:
        yield
    except UnusableImage:
        raise
    except FileNotFoundError as error:
        raise UnusableImage(ImageProblem.MISSING) from error
    except Exception as error:  # Each storage client raises its own exception types.
        if _is_local(file):
            raise UnusableImage(ImageProblem.UNREADABLE) from error
        raise EanbsError(f"The store failed to give {file!s}: {error}. Run this again once it answers.") from error
