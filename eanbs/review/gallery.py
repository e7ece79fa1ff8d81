"""The queue's own copies of its pictures."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from eanbs.hashing import digest
from eanbs.post import ImageFile, first_usable
from eanbs.preprocessing.images import DECODERS, QualityFilter, decode, read_file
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
        for name in ("images", "previews"):
            (folder / name).mkdir(exist_ok=True)

    def add(self, posts: Iterable[tuple[ImageFile, ...]]) -> dict[tuple[ImageFile, ...], str | None]:
        """Map each post's images to the key of the first usable one, which is the one that is scored."""

        def key_of(images: tuple[ImageFile, ...]) -> str | None:
            key = first_usable(images, self._add_file)
            return key if isinstance(key, str) else None

        distinct = list(dict.fromkeys(posts))
        with ThreadPoolExecutor(DECODERS) as pool:
            keys = tqdm(pool.map(key_of, distinct), total=len(distinct), desc="Reading pictures", mininterval=2)
            return dict(zip(distinct, keys, strict=True))

    def _add_file(self, file: Path) -> str:
        content = read_file(file)
        if (key := digest(content)) not in self.embeddings:
            image = self._filter.check(decode(content))
            self.embeddings[key] = self._embedder.embed(image)
            (self._folder / "images" / key).write_bytes(content)
            image.thumbnail(_PREVIEW)
            image.save(self._folder / "previews" / f"{key}.jpg", quality=85, comment=b"")
        return key

    def add_preview(self, jpeg: bytes) -> str:
        """Store the preview of a picture that is not one of the queue's, and return its key."""
        (self._folder / "previews" / f"{(key := digest(b'preview' + jpeg))}.jpg").write_bytes(jpeg)
        self._others.add(key)
        return key

    def drop_old_previews(self) -> None:
        """Delete the previews of labelled posts that only an earlier build of the queue showed."""
        for path in (self._folder / "previews").glob("*.jpg"):
            if path.stem not in self.embeddings and path.stem not in self._others:
                path.unlink()

    def image(self, key: str) -> Image.Image:
        return decode((self._folder / "images" / key).read_bytes())
