"""Tell in a few milliseconds whether a picture is mostly words, and so worth reading."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

_PIXELS = 200_000
_MIN_CONTRAST = 48


def is_mostly_words(image: Image.Image) -> bool:
    """Most of a screenshot's edges lie in lines of letters. Words over a busy photograph must cover more of it."""
    share_of_edges, share_of_picture = _measure_lines(image)
    return share_of_edges >= 0.82 or (share_of_edges >= 0.65 and share_of_picture >= 0.1)


def _measure_lines(image: Image.Image) -> tuple[float, float]:
    """Return the share of a picture's edges, and of its area, that lies in what look like lines of letters."""
    grey = np.asarray(image.convert("L"))
    scale = min(1.0, (_PIXELS / grey.size) ** 0.5)
    size = [max(1, round(side * scale)) for side in image.size]
    grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    contrast = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    # Letters are among a picture's strongest edges, which sets them off from a photograph behind them.
    edges = (contrast >= max(_MIN_CONTRAST, 0.4 * contrast.max())).astype(np.uint8)
    in_lines = area = 0
    for left, top, width, height in _line_shapes(edges):
        box = edges[top : top + height, left : left + width]
        if _looks_like_letters(box):
            in_lines += int(box.sum())
            area += width * height
    return in_lines / max(int(edges.sum()), 500), area / edges.size


def _line_shapes(edges: NDArray[np.uint8]) -> list[list[int]]:
    """Smear the edges sideways, and return the boxes of the blots that are low, long and well filled."""
    smeared = cv2.morphologyEx(edges, cv2.MORPH_CLOSE, np.ones((1, 13), np.uint8))
    blots = cv2.connectedComponentsWithStats(smeared, connectivity=4)[2][1:]
    _, _, width, height, area = blots.T
    return blots[(height >= 4) & (width >= 2 * height) & (area >= 0.4 * width * height), :4].tolist()


def _looks_like_letters(box: NDArray[np.uint8]) -> bool:
    """A line of letters has strokes all along its middle, unlike a horizon or the frame of a button."""
    height, width = box.shape
    middle = box[height // 3 : height - height // 3]
    strokes = np.count_nonzero(middle[:, 1:] > middle[:, :-1]) / len(middle)
    return bool(strokes >= max(3, 1.2 * width / max(height, 10)))
