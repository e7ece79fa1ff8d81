"""The queue's own copies of its pictures."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from eanbs.cache import digest
from eanbs.data.image_files import Reference
from eanbs.preprocessing.images import DECODERS, Screen, UnusableImage, decode, read_file
from eanbs.scoring.likeness import Likeness

_PREVIEW = (800, 6000)
"""Tall, so that a long screenshot stays legible."""


class Gallery:
    """Files are named by their content, so no name of the user's reaches the page or the disk.

    `images/` holds the files as they came, for the marks to name. The page shows only the JPEGs in `previews/`.
    """

    def __init__(self, folder: Path, screen: Screen, likeness: Likeness) -> None:
        self._folder, self._screen, self._likeness = folder, screen, likeness
        self.vectors: dict[str, NDArray[np.float32]] = {}
        self._others: set[str] = set()
        for name in ("images", "previews"):
            (folder / name).mkdir(exist_ok=True)

    def add(self, posts: Iterable[tuple[Reference, ...]]) -> dict[tuple[Reference, ...], str | None]:
        """For each post's images, the key of the first usable one, which is the one that was scored."""

        def first_usable(images: tuple[Reference, ...]) -> str | None:
            return next(filter(None, (self._add(each) for each in images if not isinstance(each, str))), None)

        distinct = list(dict.fromkeys(posts))
        with ThreadPoolExecutor(DECODERS) as pool:
            keys = tqdm(pool.map(first_usable, distinct), total=len(distinct), desc="Reading pictures", mininterval=2)
            return dict(zip(distinct, keys, strict=True))

    def _add(self, file: Path) -> str | None:
        try:
            content = read_file(file)
            if (key := digest(content)) not in self.vectors:
                image = self._screen.check(decode(content))
                self.vectors[key] = self._likeness(image)
                (self._folder / "images" / key).write_bytes(content)
                image.thumbnail(_PREVIEW)
                image.save(self._folder / "previews" / f"{key}.jpg", quality=85, comment=b"")
        except UnusableImage:
            return None
        return key

    def add_preview(self, jpeg: bytes) -> str:
        """Of a picture that is not one of the queue's."""
        (self._folder / "previews" / f"{(key := digest(b'preview' + jpeg))}.jpg").write_bytes(jpeg)
        self._others.add(key)
        return key

    def drop_old_previews(self) -> None:
        """An earlier build may have shown labelled posts that this one must not carry along."""
        for path in (self._folder / "previews").glob("*.jpg"):
            if path.stem not in self.vectors and path.stem not in self._others:
                path.unlink()

    def image(self, key: str) -> Image.Image:
        return decode((self._folder / "images" / key).read_bytes())
