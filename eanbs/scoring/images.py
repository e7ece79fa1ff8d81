"""Decode a window's images in threads, each distinct one once."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.cache import digest
from eanbs.preprocessing.images import Screen, UnusableImage, decode, read_file
from eanbs.preprocessing.inputs import Arrays, PixelFormat

Picture = Path | bytes | Image.Image | UnusableImage


@dataclass(eq=False)
class Decoded:
    """An image on its way through the encoder: first a problem or pixels, then features."""

    key: str = ""
    problem: str | None = None
    pixels: NDArray[np.float32] | None = None
    features: Arrays | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Decoder:
    def __init__(self, screen: Screen, format: PixelFormat, cached: Callable[[str], Arrays | None]) -> None:
        self._screen, self._format, self._cached = screen, format, cached
        self._found: dict[str, Decoded] = {}
        self._lock = threading.Lock()

    def first_usable(self, images: Sequence[Picture]) -> Decoded:
        """Or else the first one, with its problem."""
        tried = []
        for image in images:
            tried.append(self._decode(image))
            if not tried[-1].problem:
                return tried[-1]
        return tried[0]

    def _decode(self, image: Picture) -> Decoded:
        if isinstance(image, UnusableImage):
            return Decoded(problem=str(image))
        decoded = Decoded()
        try:
            source: bytes | Image.Image
            if isinstance(image, Image.Image):
                source = decode(image)
                key = f"{source.size} {digest(source.tobytes())}"
            else:
                source = image if isinstance(image, bytes) else read_file(image)
                key = digest(source)
            with self._lock:
                if key not in self._found:
                    self._found[key] = Decoded(key, features=self._cached(key))
                decoded = self._found[key]
            with decoded.lock:
                if decoded.features is None and decoded.pixels is None and not decoded.problem:
                    viewed = decode(source) if isinstance(source, bytes) else source
                    decoded.pixels = self._format.pixels(self._screen.check(viewed))
        except UnusableImage as error:
            decoded.problem = str(error)
        return decoded
