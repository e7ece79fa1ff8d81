"""Turn decoded images into the input of an image encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.preprocessing.images.decoding import DRAFT_SIDE

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class PixelFormat:
    """Image preprocessing: resize to a `resize` square, centre-crop to `crop`, normalise by `mean` and `std`."""

    resize: int
    crop: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    draft: bool = True
    """Whether a large JPEG is decoded at reduced scale. Bundles of format 1 decode it at full size."""
    modality: Literal["image"] = "image"

    @property
    def decoded_side(self) -> int | None:
        return max(DRAFT_SIDE, self.resize) if self.draft else None

    @property
    def input_names(self) -> tuple[str, ...]:
        return ("pixel_values",)

    def inputs(self, images: Sequence[Image.Image | None]) -> dict[str, NDArray[np.float32]]:
        """Make the encoder's input for a batch. A post without an image gets zeros."""
        pixels = np.zeros((len(images), 3, self.crop, self.crop), np.float32)
        for row, image in enumerate(images):
            if image is not None:
                pixels[row] = self.pixels(image)
        return {"pixel_values": pixels}

    def pixels(self, image: Image.Image) -> NDArray[np.float32]:  # → (3, crop, crop)
        resized = np.asarray(image.resize((self.resize, self.resize), Image.Resampling.BILINEAR))
        margin = (self.resize - self.crop) // 2
        cropped = resized[margin : margin + self.crop, margin : margin + self.crop]
        channels = np.ascontiguousarray(cropped.transpose(2, 0, 1), np.float32) / 255
        mean = np.array(self.mean, np.float32)[:, None, None]
        std = np.array(self.std, np.float32)[:, None, None]
        return np.asarray((channels - mean) / std, np.float32)
