"""The index of labelled posts, in which a new post's picture or text can be traced. It is data, not model."""

import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from eanbs.copies.pictures import standard_size
from eanbs.copies.search import PictureSearch, TextSearch, positions_by_value
from eanbs.copies.texts import wording
from eanbs.preprocessing.images import CORES, with_decoded

POSTS, PICTURES = "labelled_posts.parquet", "labelled_pictures.arrow"
COLUMNS = ("key", "id", "text", "image", "label", "created_at")
CLOSEST = 32
"""A search stops at this many image files or wordings, since a viral post may have thousands."""
_EMBEDDING = "likeness"
"""Stored releases have the embeddings under this name."""


def write_index(
    folder: Path,
    posts: pa.Table,
    images: Sequence[str],
    vectors: NDArray[np.float16],
    load: Callable[[str], bytes],
    encoder: str,
) -> None:
    """Write the index. `vectors` are the embeddings of `images`, by the copy encoder of the revision `encoder`."""

    def shrunk(key: str) -> bytes:
        buffer = io.BytesIO()
        with_decoded(load(key), standard_size).save(buffer, "JPEG", quality=85)
        return buffer.getvalue()

    folder.mkdir(parents=True)
    pq.write_table(posts, folder / POSTS)
    schema = pa.schema({"image": pa.string(), _EMBEDDING: pa.binary(), "jpeg": pa.binary()}, {"encoder": encoder})
    with (
        (folder / PICTURES).open("wb") as file,
        pa.ipc.new_file(file, schema) as writer,
        ThreadPoolExecutor(CORES) as pool,
    ):
        for start in range(0, len(images), 1024):
            keys, embeddings = images[start : start + 1024], vectors[start : start + 1024]
            columns = [keys, [each.tobytes() for each in embeddings], list(pool.map(shrunk, keys))]
            writer.write_table(pa.table(columns, schema=schema))


def encoder_of(folder: Path) -> str:
    return pa.ipc.open_file(pa.memory_map(str(folder / PICTURES))).schema.metadata[b"encoder"].decode()


class LabelledIndex:
    """A search returns the closest image files or wordings first, each as the rows of `posts` that have it."""

    def __init__(self, folder: Path, keys: pa.Array | None = None) -> None:
        """Open the index in `folder`. If `keys` are given, only those posts are searched."""
        self.posts = pq.read_table(folder / POSTS)
        if keys is not None:
            self.posts = self.posts.filter(pc.is_in(self.posts["key"], keys.cast(self.posts["key"].type)))
        pictures = pa.ipc.open_file(pa.memory_map(str(folder / PICTURES))).read_all()
        self._jpegs = pictures["jpeg"]
        self._places = {key: at for at, key in enumerate(pictures["image"].to_pylist())}

        by_image = positions_by_value(self.posts["image"].to_pylist())
        images, self._with_image = list(by_image), list(by_image.values())
        vectors = [np.frombuffer(pictures[_EMBEDDING][self._places[key]].as_py(), np.float16) for key in images]
        self._pictures = PictureSearch(np.array(vectors), lambda row: self.jpeg(images[row]))
        by_wording = positions_by_value(map(wording, self.posts["text"].to_pylist()))
        self._texts, self._with_wording = TextSearch(list(by_wording)), list(by_wording.values())

    def jpeg(self, image: str) -> bytes:
        return self._jpegs[self._places[image]].as_py()

    def with_picture(
        self, vector: NDArray[np.floating], load: Callable[[], bytes | Image.Image], files: int = CLOSEST
    ) -> list[list[int]]:
        return [self._with_image[found] for found in islice(self._pictures.copies(vector, load), files)]

    def with_text(self, text: str) -> list[list[int]]:
        return [self._with_wording[found] for found in self._texts.copies(wording(text), CLOSEST)]
