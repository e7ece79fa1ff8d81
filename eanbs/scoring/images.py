"""Decode the images of a window of posts in threads, each distinct one once."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image

from eanbs.hashing import digest
from eanbs.post import ImageContent, ImageProblem, UnusableImage
from eanbs.preprocessing.image_bytes import reading
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.inputs import Arrays, InputFormat
from eanbs.preprocessing.quality import QualityFilter


@dataclass(eq=False)
class ImageInProgress:
    """A distinct image on its way through the encoders. It has a problem, or first inputs and then features."""

    key: str
    features: Arrays | None
    inputs: Arrays | None = None
    """These are a batch of one."""
    problem: ImageProblem | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def finish(self, features: Arrays) -> None:
        with self.lock:
            self.features, self.inputs = features, None


class Decoder:
    def __init__(self, filter: QualityFilter, format: InputFormat, cached: Callable[[str], Arrays | None]) -> None:
        """`cached` looks up the features of an image that an earlier window had, by its key."""
        self._filter, self._format, self._cached = filter, format, cached
        self._images: dict[str, ImageInProgress] = {}
        self._lock = threading.Lock()

    def open(self, content: ImageContent) -> ImageInProgress:
        """Make an image's inputs, unless that has been done. Raises `UnusableImage`."""
        if isinstance(content, Image.Image):
            return self._open(content, with_decoded(content, _pixels_key))
        with reading(content) as source:
            return self._open(source, digest(source))

    def _open(self, source: bytes | Image.Image, key: str) -> ImageInProgress:
        with self._lock:
            if key not in self._images:
                self._images[key] = ImageInProgress(key, self._cached(key))
            image = self._images[key]
        with image.lock:
            if image.features is None and image.inputs is None and image.problem is None:
                try:
                    image.inputs = with_decoded(source, self._inputs, self._format.decoded_side)
                except UnusableImage as error:
                    image.problem = error.problem
        if image.problem:
            raise UnusableImage(image.problem)
        return image

    def _inputs(self, image: Image.Image) -> Arrays:
        self._filter.check(image)
        inputs: Arrays = {}
        for pixel_format in self._format.pixel_formats.values():
            inputs |= pixel_format.inputs([image])
        return inputs


def _pixels_key(image: Image.Image) -> str:
    return f"{image.size} {digest(image.tobytes())}"
