"""Decode an image as a viewer shows it, and decide whether it is worth reading."""

import io
import os
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms

from eanbs.errors import EanbsError
from eanbs.post import ImageProblem, UnusableImage

MAX_PIXELS = 80_000_000
MAX_BYTES = 64 * 2**20
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
DECODERS = min(8, CORES)
"""This many threads decode at once. Each may hold one picture of the largest size."""

# In grey levels out of 255.
_MIN_RANGE = 12
_MIN_EDGE = 13
_MAX_PLACEHOLDER_DISTANCE = 6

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


def read_file(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UnusableImage(ImageProblem.MISSING)
        if path.stat().st_size > MAX_BYTES:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        return path.read_bytes()
    except OSError as error:
        if not isinstance(path, os.PathLike):
            raise  # A remote store that fails is no fault of the image's.
        raise UnusableImage(ImageProblem.UNREADABLE) from error


def decode(content: bytes | Image.Image) -> Image.Image:
    """Decode an image's first frame, and return it upright, in RGB and on white."""
    try:
        if isinstance(content, bytes) and len(content) > MAX_BYTES:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        image = Image.open(io.BytesIO(content), formats=FORMATS) if isinstance(content, bytes) else content
        if image.width * image.height > MAX_PIXELS:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        image.load()
        return _as_viewed(image)
    except Image.DecompressionBombError as error:
        raise UnusableImage(ImageProblem.TOO_LARGE) from error
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise UnusableImage(ImageProblem.UNREADABLE) from error


def _as_viewed(image: Image.Image) -> Image.Image:
    # Not ImageOps.exif_transpose, which also rewrites the metadata and fails on any odd tag.
    if (turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation))) is not None:
        image = image.transpose(turn)
    if image.mode.startswith("I"):
        # Pillow clips 16-bit values to 255 instead of scaling them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        try:
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            pass  # Viewers ignore a broken profile too.
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def thumbprint(image: Image.Image) -> bytes:
    """Reduce an image to 24 × 24 grey levels, by which a placeholder is known at another size or compression."""
    return image.convert("L").resize((24, 24), Image.Resampling.BILINEAR).tobytes()


@dataclass(frozen=True)
class QualityFilter:
    """Rejects images that show nothing. A bundle stores it, so that scoring rejects what training rejected."""

    min_side: int
    placeholders: Sequence[str] = ()
    """The thumbprints of the placeholder pictures, in hexadecimal."""

    @classmethod
    def from_files(cls, min_side: int, placeholders: Sequence[Path]) -> "QualityFilter":
        prints = []
        for path in placeholders:
            try:
                prints.append(thumbprint(decode(read_file(path))).hex())
            except UnusableImage as error:
                raise EanbsError(f"The placeholder picture {path} is {error}. Check quality.placeholders.") from error
        return cls(min_side, prints)

    def check(self, image: Image.Image) -> Image.Image:
        if min(image.size) < self.min_side:
            raise UnusableImage(ImageProblem.TINY)
        # Judged near the size that a network sees, whatever the camera's resolution.
        small = image.reduce(max(1, min(image.size) // 160))
        pixels = np.asarray(small, dtype=np.int16)
        if max(np.ptp(pixels[..., channel]) for channel in range(3)) < _MIN_RANGE:
            raise UnusableImage(ImageProblem.BLANK)
        if self.placeholders:
            own = np.frombuffer(thumbprint(small), np.uint8)
            if any(_alike(own, np.frombuffer(bytes.fromhex(known), np.uint8)) for known in self.placeholders):
                raise UnusableImage(ImageProblem.PLACEHOLDER)
        if max(np.abs(np.diff(pixels, n=2, axis=axis)).max(initial=0) for axis in (0, 1)) < _MIN_EDGE:
            raise UnusableImage(ImageProblem.BLURRED)
        return image


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    # The correlation keeps two different, mostly empty pictures apart.
    distance = np.abs(one.astype(np.int16) - other).mean()
    return distance < _MAX_PLACEHOLDER_DISTANCE and one.std() * other.std() > 0 and np.corrcoef(one, other)[0, 1] > 0.97
