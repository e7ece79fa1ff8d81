"""Reject tiny, blank, placeholder and blurred images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from eanbs.errors import EanbsError
from eanbs.post import ImageProblem, UnusableImage
from eanbs.preprocessing.images.decoding import decode, shorter_side
from eanbs.preprocessing.images.image_bytes import read_file

# In grey levels out of 255.
_MIN_RANGE = 12
_MIN_EDGE = 13
_MAX_PLACEHOLDER_DISTANCE = 6


def thumbprint(image: Image.Image) -> bytes:
    """Return a 24 × 24 greyscale thumbnail, which matches a placeholder despite resizing or recompression."""
    return image.convert("L").resize((24, 24), Image.Resampling.BILINEAR).tobytes()


@dataclass(frozen=True)
class QualityFilter:
    """Rejects uninformative images. A bundle stores it, so that scoring rejects what training rejected."""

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
        if shorter_side(image) < self.min_side:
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
