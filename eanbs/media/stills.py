"""The still pictures of a file: an image itself, or a video's key frames. Copies are looked for among these."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SIDE = 360


@dataclass(frozen=True, eq=False)
class Still:
    key: str
    file: str
    """The key of the file that shows it. For an image, that is the still's own."""
    words: str
    """The OCR text. Only a file's first still has one, since a model sees only that still."""
    embedding: NDArray[np.float16]
    jpeg: bytes
    """An image's thumbnail, or a video's frame."""

    @property
    def is_frame(self) -> bool:
        return self.key != self.file


def standard_size(image: Image.Image) -> Image.Image:
    """Bring a picture to the size at which it is compared with others."""
    # By area, not by the longer side, so that a long strip keeps its detail.
    scale = _SIDE / (image.width * image.height * 4 / 3) ** 0.5
    return image.resize([max(8, round(side * scale)) for side in image.size], Image.Resampling.BILINEAR)


def small_copy(image: Image.Image) -> bytes:
    return as_jpeg(standard_size(image), quality=85)


def as_jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality, comment=b"")
    return buffer.getvalue()
