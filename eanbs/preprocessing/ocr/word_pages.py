"""Find an image's pages: its regions that are mostly text, each with the rotation that deskews it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import cv2
import numpy as np
from PIL import Image

from eanbs.preprocessing.ocr.wordiness import PIXELS, Edges, Lines, turned

DECODED_SIDE = 640
"""The minimum side at which a JPEG is decoded for OCR."""
MAX_SIDE = 2560
USUAL_PIXELS = 640 * 480
_MAX_PIXELS = 2560 * 1440
_MAX_PAGES = 16

Finer = Callable[[int], Image.Image]
"""Decodes the image again with its shorter side at least this long, up to the file's resolution."""


@dataclass(frozen=True)
class Page:
    finer: Finer
    degrees: float

    def at_usual_size(self) -> Image.Image:
        return self._shrunk(self.finer(DECODED_SIDE), USUAL_PIXELS)

    def enlarged(self, zoom: float) -> Image.Image | None:
        """Return the page zoomed in and cropped to its content, or None if the file has too little resolution."""
        image = self.finer(round(zoom * DECODED_SIDE))
        if (pixels := image.width * image.height) <= 1.5 * USUAL_PIXELS:
            return None
        grey = np.asarray(image.convert("L"))
        left, top, width, height = cv2.boundingRect(
            cv2.inRange(cv2.absdiff(grey, np.full_like(grey, grey[0, 0])), 32, 255)
        )
        margin = 32
        box = (max(0, left - margin), max(0, top - margin), left + width + margin, top + height + margin)
        inked = image.crop((box[0], box[1], min(image.width, box[2]), min(image.height, box[3])))
        return self._shrunk(inked, min(_MAX_PIXELS, zoom**2 * USUAL_PIXELS * inked.width * inked.height / pixels))

    def _shrunk(self, image: Image.Image, pixels: float) -> Image.Image:
        scale = min(1, (pixels / (image.width * image.height)) ** 0.5, MAX_SIDE / max(image.size))
        width, height = (max(32, round(side * scale)) for side in image.size)
        return turned(image.resize((width, height), Image.Resampling.BICUBIC), self.degrees)


def pages_of(image: Image.Image, finer: Finer) -> Iterator[Page | None]:
    """Yield the pages from top to bottom. None marks a region with much text, but too little to run OCR on."""
    for top, bottom in pairwise(_cuts(image)):
        part, has_many_words = partial(_part, image, finer, top, bottom), False
        for lines, degrees in _detection_passes(part):
            if lines.are_most_of_it:
                yield Page(part, degrees)
                break
            has_many_words |= lines.are_much_of_it
        else:
            if has_many_words:
                yield None


def _part(image: Image.Image, finer: Finer, top: float, bottom: float, side: int) -> Image.Image:
    whole = finer(side) if side else image
    box = (0, round(top * whole.height), whole.width, round(bottom * whole.height))
    return whole if bottom - top == 1 else whole.crop(box)


def _cuts(image: Image.Image) -> list[float]:
    """Return cuts, as fractions of the height, that split a tall image between lines into phone-shaped pieces."""
    if image.height <= 3 * image.width:
        return [0, 1]
    count = min(round(image.height / image.width / 2), _MAX_PAGES)
    ink = np.asarray(image.convert("L").resize((64, image.height), Image.Resampling.BOX)).std(axis=1)
    reach = image.height // count // 8 + 1
    starts = (number * image.height // count - reach for number in range(1, count))
    return [0, *((start + int(ink[start : start + 2 * reach].argmin())) / image.height for start in starts), 1]


def _detection_passes(part: Finer) -> Iterator[tuple[Lines, float]]:
    """Yield the lines and rotation found by ever costlier detection passes. A photograph gets only the first."""
    edges = Edges.of(part(0))
    yield from _level_and_rotated(edges)
    if edges.grey.size > 0.9 * PIXELS and edges.lie_on_one_shade():  # It may be a screen with small print.
        yield from _level_and_rotated(Edges.of(part(1080), _MAX_PIXELS))


def _level_and_rotated(edges: Edges) -> Iterator[tuple[Lines, float]]:
    yield edges.lines(), 0
    if edges.are_crisp() or edges.lie_on_one_shade():
        degrees = Edges(edges.grey, with_frames=False).tilt()
        yield Edges(np.asarray(turned(Image.fromarray(edges.grey), degrees)), with_frames=False).lines(), degrees
