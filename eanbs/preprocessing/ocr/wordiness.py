"""Tell in a few milliseconds whether an image is mostly text, and so worth running OCR on."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

PIXELS = 200_000
_MIN_CONTRAST = 48
_TILTS = np.radians(np.arange(-45, 135))

Grey = NDArray[np.uint8]


@dataclass(frozen=True)
class Lines:
    """The shares of an image's edges and of its area that lie in likely text lines."""

    share_of_edges: float
    share_of_picture: float

    @property
    def are_most_of_it(self) -> bool:
        """Tell whether most edges lie in text lines. Text over a busy photograph must also cover enough area."""
        return self.share_of_edges >= 0.82 or (self.share_of_edges >= 0.65 and self.share_of_picture >= 0.1)

    @property
    def are_much_of_it(self) -> bool:
        return self.share_of_edges >= 0.5 and self.share_of_picture >= 0.04


def is_mostly_words(image: Image.Image) -> bool:
    return Edges.of(image).lines().are_most_of_it


@dataclass(frozen=True)
class Edges:
    grey: Grey
    with_frames: bool = True
    """Whether long, thin outlines count as edges, such as a screen's border or a table's grid lines."""

    @classmethod
    def of(cls, image: Image.Image, pixels: int = PIXELS) -> "Edges":
        grey = np.asarray(image.convert("L"))
        scale = min(1.0, (pixels / grey.size) ** 0.5)
        size = [max(1, round(side * scale)) for side in image.size]
        return cls(np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.uint8))

    @cached_property
    def _contrast(self) -> Grey:
        return np.asarray(cv2.morphologyEx(self.grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)), np.uint8)

    @cached_property
    def _strong(self) -> Grey:
        """Return a mask of the strongest edges, which separates text from a photograph behind it."""
        strong = (self._contrast >= max(_MIN_CONTRAST, int(np.ceil(0.4 * self._contrast.max())))).view(np.uint8)
        if self.with_frames:
            return strong
        _, blot_of, blots, _ = cv2.connectedComponentsWithStats(strong)
        _, _, width, height, area = blots.T
        is_frame = (np.maximum(width, height) > max(strong.shape) / 4) & (area < 8 * (width + height))
        return strong & ~is_frame[blot_of]

    def lines(self) -> Lines:
        boxes = (self._strong[top : top + height, left : left + width] for left, top, width, height in self._shapes())
        lines = list(filter(_looks_like_letters, boxes))
        in_lines = sum(int(np.count_nonzero(line)) for line in lines)
        edges = int(np.count_nonzero(self._strong))
        return Lines(in_lines / max(edges, 500), sum(line.size for line in lines) / self.grey.size)

    def _shapes(self) -> list[list[int]]:
        """Close the edge mask horizontally, and return the boxes of the wide, dense connected components."""
        smeared = cv2.morphologyEx(self._strong, cv2.MORPH_CLOSE, np.ones((1, 13), np.uint8))
        blots = cv2.connectedComponentsWithStats(smeared, connectivity=4)[2][1:]
        _, _, width, height, area = blots.T
        return blots[(height >= 4) & (width >= 2 * height) & (area >= 0.4 * width * height), :4].tolist()

    def are_crisp(self) -> bool:
        """Tell whether the edges are mostly sharp, as in print. A photograph has many faint ones."""
        return bool(3 * np.count_nonzero(self._strong) > np.count_nonzero(self._contrast >= 8))

    def lie_on_one_shade(self) -> bool:
        sample = self.grey[::4, ::4]
        return bool(2 * np.bincount(sample.ravel()).max() > sample.size)

    def tilt(self) -> float:
        """Return the anticlockwise deskew angle in degrees, which gives the sharpest row projection profile."""
        rows, columns = (each[:: len(each) // 1500 + 1] for each in np.nonzero(self._strong))
        heights = np.outer(np.cos(_TILTS), rows) - np.outer(np.sin(_TILTS), columns) + sum(self.grey.shape)
        counts = (np.bincount((at_tilt / 2).astype(int), minlength=4) for at_tilt in heights)
        return float(np.degrees(_TILTS[np.argmax([np.square(bins[2:] - bins[:-2]).sum() for bins in counts])]))


def turned(image: Image.Image, degrees: float) -> Image.Image:
    """Rotate an image anticlockwise, and fill the exposed corners with its median colour."""
    if not degrees:
        return image
    paper = np.median(np.asarray(image.resize((15, 15), Image.Resampling.NEAREST)), axis=(0, 1)).astype(int)
    colour = tuple(paper.tolist()) if paper.ndim else int(paper)
    return image.rotate(degrees, Image.Resampling.BILINEAR, expand=True, fillcolor=colour)


def _looks_like_letters(box: Grey) -> bool:
    """Tell whether a box has strokes all along its middle, as text does and a horizon or a button's frame does not."""
    height, width = box.shape
    middle = box[height // 3 : height - height // 3]
    strokes = np.count_nonzero(middle[:, 1:] > middle[:, :-1]) / len(middle)
    return bool(strokes >= max(3, 1.2 * width / max(height, 10)))
