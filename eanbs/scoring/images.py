"""Decode the images of a window of posts in threads, each distinct one once."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from PIL import Image

from eanbs.hashing import digest
from eanbs.post import ImageContent, ImageProblem, UnusableImage
from eanbs.preprocessing.image_bytes import reading
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.wordiness import is_mostly_words


@dataclass(frozen=True, slots=True)
class EncodedImage:
    features: Arrays
    words: str


@dataclass(eq=False)
class ImageInProgress:
    """A distinct image on its way through the encoders. It has a problem, or first inputs and then features."""

    key: str
    features: Arrays | None = None
    words: str = ""
    inputs: Arrays | None = None
    """These are a batch of one."""
    problem: ImageProblem | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def finish(self, features: Arrays) -> None:
        with self.lock:
            self.features, self.inputs = features, None


class Decoder:
    def __init__(
        self, filter: QualityFilter, preprocessor: Preprocessor, cached: Callable[[str], EncodedImage | None]
    ) -> None:
        """`cached` looks up an image that an earlier window had, by its key."""
        self._filter, self._cached = filter, cached
        self._format, self._word_reader = preprocessor.format, preprocessor.word_reader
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
                known = self._cached(key)
                self._images[key] = ImageInProgress(key, known.features, known.words) if known else ImageInProgress(key)
            image = self._images[key]
        with image.lock:
            if image.features is None and image.inputs is None and image.problem is None:
                try:
                    image.inputs, is_wordy = with_decoded(source, self._look_at, self._format.decoded_side)
                    image.words = self._word_reader.read_wordy(source) if self._word_reader and is_wordy else ""
                except UnusableImage as error:
                    image.problem = error.problem
        if image.problem:
            raise UnusableImage(image.problem)
        return image

    def _look_at(self, image: Image.Image) -> tuple[Arrays, bool]:
        """Return an image's inputs, and whether it has words that should be read."""
        self._filter.check(image)
        inputs: Arrays = {}
        for pixel_format in self._format.pixel_formats.values():
            inputs |= pixel_format.inputs([image])
        return inputs, self._format.reads_words and is_mostly_words(image)


def _pixels_key(image: Image.Image) -> str:
    return f"{image.size} {digest(image.tobytes())}"
