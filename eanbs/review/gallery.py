"""The queue's own copies of its pictures."""

import io
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.files import write_bytes
from eanbs.hashing import digest
from eanbs.post import StoredImage
from eanbs.preprocessing.image_bytes import read_file
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.quality import QualityFilter
from eanbs.scoring.copy_embedder import CopyEmbedder

_PREVIEW = (800, 6000)
"""A preview may be tall, so that a long screenshot stays legible."""


class Gallery:
    """Files are named by their content, so no name of the user's reaches the page or the disk.

    `images/` holds the files as they came, for the marks to name. The page shows only the JPEGs in `previews/`.
    """

    def __init__(self, folder: Path, filter: QualityFilter, embedder: CopyEmbedder) -> None:
        self._folder, self._filter, self._embedder = folder, filter, embedder
        self.embeddings: dict[str, NDArray[np.float32]] = {}
        self._others: set[str] = set()

    def check_file(self, file: StoredImage) -> str:
        """Return a usable file's key, and write nothing."""
        content = read_file(file)
        with_decoded(content, lambda image: self._filter.check(image).size)
        return digest(content)

    def add_file(self, file: StoredImage) -> str:
        content = read_file(file)
        if (key := digest(content)) not in self.embeddings:
            embedding, preview = with_decoded(content, self._describe, _PREVIEW[0])
            write_bytes(self._folder / "images" / key, content)
            write_bytes(self._folder / "previews" / f"{key}.jpg", preview)
            self.embeddings[key] = embedding
        return key

    def _describe(self, image: Image.Image) -> tuple[NDArray[np.float32], bytes]:
        self._filter.check(image)
        scale = min(1, _PREVIEW[0] / image.width, _PREVIEW[1] / image.height)
        preview = image.resize(
            (max(1, round(scale * image.width)), max(1, round(scale * image.height))), reducing_gap=2
        )
        buffer = io.BytesIO()
        preview.save(buffer, "JPEG", quality=85, comment=b"")
        return self._embedder.embed(image), buffer.getvalue()

    def add_preview(self, jpeg: bytes) -> str:
        """Store the preview of a picture that is not one of the queue's, and return its key."""
        key = digest(b"preview" + jpeg)
        write_bytes(self._folder / "previews" / f"{key}.jpg", jpeg)
        self._others.add(key)
        return key

    def drop_old_files(self) -> None:
        """Delete the pictures that only an earlier or a killed build of the queue needed."""
        for path in (*self._folder.glob("previews/*"), *self._folder.glob("images/*")):
            is_ours = re.fullmatch(r"\.?[0-9a-f]{32}(\.jpg)?(\.\w+\.part)?", path.name)
            if is_ours and path.stem not in self.embeddings and path.stem not in self._others:
                path.unlink()

    def content(self, key: str) -> bytes:
        return (self._folder / "images" / key).read_bytes()
