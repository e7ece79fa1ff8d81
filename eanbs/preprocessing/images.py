"""Read an image, and decode it as a viewer shows it."""

import io
import os
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageCms

from eanbs.errors import EanbsError
from eanbs.post import ImageProblem, SpooledImage, StoredImage, UnusableImage
from eanbs.preprocessing.formats import open_image, without_png_metadata

MAX_PIXELS = 80_000_000
MAX_BYTES = 64 * 2**20
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
DECODERS = min(8, CORES)
"""This many threads decode at once."""

_BAND_PIXELS = 4_000_000

T = TypeVar("T")

_UPRIGHT: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Our own, lower limit speaks first, and broken metadata beside good pixels is no concern of the user's.
warnings.filterwarnings("ignore", module=r"PIL\.")


def read_file(path: StoredImage) -> bytes:
    if isinstance(path, bytes):
        return path
    if isinstance(path, SpooledImage):
        return path.read_bytes()
    if not isinstance(path, os.PathLike):
        return _read_remote_file(path)
    try:
        if not path.is_file():
            raise UnusableImage(ImageProblem.MISSING)
        if path.stat().st_size > MAX_BYTES:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        return path.read_bytes()
    except OSError as error:
        raise UnusableImage(ImageProblem.UNREADABLE) from error


def _read_remote_file(path: Any) -> bytes:
    """Only the store's own "not found" makes an image missing. fsspec's `isfile` would say that of any failure."""
    try:
        details = path.fs.info(path.path)
        if details["type"] == "file" and details["size"] <= MAX_BYTES:
            return path.fs.cat_file(path.path)
    except FileNotFoundError as error:
        raise UnusableImage(ImageProblem.MISSING) from error
    except Exception as error:  # Each store's client has errors of its own.
        raise EanbsError(f"The store failed to give {path}: {error}. Run this again once it answers.") from error
    raise UnusableImage(ImageProblem.TOO_LARGE if details["type"] == "file" else ImageProblem.MISSING)


class _PixelBudget:
    """Lets threads hold `MAX_PIXELS` decoded pixels between them, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._free = MAX_PIXELS
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


_BUDGET = _PixelBudget()


def with_decoded(content: bytes | Image.Image, reduce: Callable[[Image.Image], T]) -> T:
    """Decode an image, and return the smaller thing that `reduce` makes of it.

    `reduce` gets the first frame, upright, in RGB and on white, and must leave it as it is.
    A thread waits here while others hold too many pixels, so `reduce` must not decode another image.
    """
    try:
        return _with_decoded(content, reduce)
    except UnusableImage as error:
        # Pillow refuses a PNG with a broken colour profile or comment, though viewers show it.
        if error.problem is not ImageProblem.UNREADABLE or not (bare := without_png_metadata(content)):
            raise
    return _with_decoded(bare, reduce)


def _with_decoded(content: bytes | Image.Image, reduce: Callable[[Image.Image], T]) -> T:
    with _as_unusable():
        if isinstance(content, bytes) and len(content) > MAX_BYTES:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        image = open_image(content) if isinstance(content, bytes) else content
    if image.width * image.height > MAX_PIXELS:
        raise UnusableImage(ImageProblem.TOO_LARGE)
    with _BUDGET.holding(image.width * image.height):
        try:
            with _as_unusable():
                image.load()
                image = _as_viewed(image)
            return reduce(image)
        finally:
            del image  # An error's traceback would keep the pixels.


def decode(content: bytes | Image.Image) -> Image.Image:
    """Return the whole image, for a caller that holds one at a time."""
    return with_decoded(content, lambda image: image)


@contextmanager
def _as_unusable() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnusableImage(ImageProblem.TOO_LARGE) from error
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise UnusableImage(ImageProblem.UNREADABLE) from error


def _as_viewed(image: Image.Image) -> Image.Image:
    # Not ImageOps.exif_transpose, which also rewrites the metadata and fails on any odd tag.
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation))
    if image.mode != "RGB" or image.has_transparency_data:
        image = _in_bands(image, _to_rgb)
    return image if turn is None else image.transpose(turn)


def _in_bands(image: Image.Image, convert: Callable[[Image.Image], Image.Image]) -> Image.Image:
    """Convert an image a band at a time, since each step of a conversion makes a copy."""
    result = Image.new("RGB", image.size)
    rows = max(1, _BAND_PIXELS // max(1, image.width))
    for top in range(0, image.height, rows):
        result.paste(convert(image.crop((0, top, image.width, min(top + rows, image.height)))), (0, top))
    return result


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow clips 16-bit values to 255 instead of scaling them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
