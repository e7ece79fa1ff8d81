"""Decode an image as a viewer shows it."""

import io
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageSequence

from eanbs.post import ImageProblem, UnusableImage
from eanbs.preprocessing.images.formats import open_image, without_png_metadata
from eanbs.preprocessing.images.image_bytes import MAX_BYTES
from eanbs.preprocessing.images.semaphore import WeightedSemaphore
from eanbs.preprocessing.images.video import is_informative

MAX_PIXELS = 80_000_000
DRAFT_SIDE = 360
"""The default minimum side in JPEG draft mode, which decodes at 1/2, 1/4 or 1/8 scale."""

DECODING = (__name__, "eanbs.preprocessing.images.formats", "eanbs.preprocessing.images.video")
"""The modules that determine a file's decoded pixels."""

_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
_BAND_PIXELS = 4_000_000
_WHOLE_SIZE = "eanbs_whole_size"
_PIXELS = WeightedSemaphore(MAX_PIXELS)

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


@contextmanager
def decoded(content: bytes | Image.Image, side: int | None = DRAFT_SIDE) -> Iterator[Image.Image]:
    """Yield an RGB image with its EXIF orientation applied and alpha composited on white. Do not mutate it.

    Unless `side` is None, a large JPEG is decoded downscaled to no less than `side`, which is several times faster.
    Threads share a pixel budget, so decoding another image inside the block can deadlock.
    """
    with ExitStack() as budget:
        try:
            image = _decode(content, side, budget)
        except UnusableImage as error:
            # Pillow refuses a PNG with a broken colour profile or comment, though viewers show it.
            if error.problem is not ImageProblem.UNREADABLE or not (bare := without_png_metadata(content)):
                raise
            budget.close()
            image = _decode(bare, side, budget)
        yield image


def _decode(content: bytes | Image.Image, side: int | None, budget: ExitStack) -> Image.Image:
    with _as_unusable():
        if isinstance(content, bytes) and len(content) > MAX_BYTES:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        image = open_image(content) if isinstance(content, bytes) else content
    whole = image.size
    if math.prod(whole) > MAX_PIXELS:
        raise UnusableImage(ImageProblem.TOO_LARGE)
    is_shrunk = isinstance(content, bytes) and side and image.draft(None, (side, side))
    # A progressive JPEG takes full-size memory to decode, however small the result.
    budget.enter_context(_PIXELS.holding(math.prod(whole if image.info.get("progressive") else image.size)))
    with _as_unusable():
        image.load()
        is_animated = isinstance(content, bytes) and image.format in _ANIMATED and getattr(image, "is_animated", False)
        image = _first_informative(image) if is_animated else _as_viewed(image)
    if is_shrunk:
        image.info[_WHOLE_SIZE] = whole
    return image


def with_decoded(content: bytes | Image.Image, reduce: Callable[[Image.Image], T], side: int | None = DRAFT_SIDE) -> T:
    """Decode an image, and return `reduce(image)`, computed while the pixel budget is held."""
    with decoded(content, side) as image:
        return reduce(image)


def decode(content: bytes | Image.Image, side: int | None = None) -> Image.Image:
    """Decode an image, by default at full size. The result is outside the pixel budget, so hold one at a time."""
    return with_decoded(content, lambda image: image, side)


def shorter_side(image: Image.Image) -> int:
    """Return an image's shorter side at its original size, before any downscaling in the decoder."""
    return min(image.info.get(_WHOLE_SIZE, image.size))


@contextmanager
def _as_unusable() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnusableImage(ImageProblem.TOO_LARGE) from error
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise UnusableImage(ImageProblem.UNREADABLE) from error


def _first_informative(animation: Image.Image) -> Image.Image:
    """Return the first informative frame, skipping a fade-in as for videos, or else the first frame."""
    first = _as_viewed(animation).copy()
    with suppress(OSError, EOFError):  # Use a corrupt animation as far as it decodes.
        for frame in islice(ImageSequence.Iterator(animation), min(200, MAX_PIXELS // math.prod(first.size))):
            if is_informative(viewed := _as_viewed(frame)):
                return viewed
    return first


def _as_viewed(image: Image.Image) -> Image.Image:
    # Not ImageOps.exif_transpose, which also rewrites the metadata and fails on any odd tag.
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation))
    if image.mode != "RGB" or image.has_transparency_data:
        image = _in_bands(image, _to_rgb)
    return image if turn is None else image.transpose(turn)


def _in_bands(image: Image.Image, convert: Callable[[Image.Image], Image.Image]) -> Image.Image:
    """Convert an image in horizontal strips to bound memory, since each conversion step makes a copy."""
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
