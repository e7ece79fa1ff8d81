"""An open image or video. It is decoded lazily, and so not at all if every result is cached."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakValueDictionary

from PIL import Image

from eanbs.post import ImageContent
from eanbs.preprocessing.images.decoding import decoded, shorter_side, with_decoded
from eanbs.preprocessing.images.image_bytes import reading
from eanbs.preprocessing.images.video import container_of, key_frames
from eanbs.storage.hashing import digest

_turns: "WeakValueDictionary[str, threading.Lock]" = WeakValueDictionary()
_finding_a_turn = threading.Lock()


class OpenFile:
    def __init__(self, content: bytes | Image.Image, side: int | None, with_frames: bool, pixels: ExitStack) -> None:
        self._content, self._side, self._pixels = content, side, pixels
        self._video = content if with_frames and isinstance(content, bytes) and container_of(content) else None
        self._image: Image.Image | None = None
        self._finer: Image.Image | None = None
        self._frames: list[Image.Image] = []
        self.key = digest(content) if isinstance(content, bytes) else with_decoded(content, _key_of_pixels)

    def frames(self) -> list[Image.Image]:
        """Return a video's key frames, if the file was opened with them. An image has none."""
        if self._video and not self._frames:
            self._frames = key_frames(self._video)
        return self._frames

    def image(self) -> Image.Image:
        """Return the picture that a model sees."""
        if self._image is None:
            frames = self.frames()
            self._image = frames[0] if frames else self._pixels.enter_context(decoded(self._content, self._side))
        return self._image

    def finer_image(self, side: int) -> Image.Image:
        """Return `image` at `side` or more. Only a JPEG that was decoded at reduced scale is decoded again."""
        if min(self.image().size) == shorter_side(self.image()):
            return self.image()
        if self._finer is None or min(self._finer.size) < min(side, shorter_side(self._finer)):
            self._pixels.close()
            self._finer = self._pixels.enter_context(decoded(self._content, side))
        return self._finer


@contextmanager
def open_file(file: ImageContent, side: int | None, with_frames: bool) -> Iterator[OpenFile]:
    """Open a file under a lock on its content hash, so that a second thread finds the first one's results cached."""
    with ExitStack() as stack:
        content = file if isinstance(file, Image.Image) else stack.enter_context(reading(file))
        opened = OpenFile(content, side, with_frames, stack.enter_context(ExitStack()))
        with _finding_a_turn:
            turn = _turns.setdefault(opened.key, threading.Lock())
        with turn:
            yield opened


def _key_of_pixels(image: Image.Image) -> str:
    return f"{image.width}x{image.height}-{digest(image.tobytes())}"
