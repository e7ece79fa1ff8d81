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

from eanbs.copies.pictures import Neighbours, standard_size
from eanbs.copies.search import PictureSearch, TextSearch, rows_by_value
from eanbs.copies.texts import say_different_things, wordings
from eanbs.preprocessing.images import CORES, with_decoded

POSTS, PICTURES = "labelled_posts.parquet", "labelled_pictures.arrow"
COLUMNS = ("key", "id", "text", "stills", "label", "created_at")
CLOSEST = 32
"""A search stops at this many stills or wordings, since a viral post may have thousands."""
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
    """A search returns the closest stills or wordings first, each as the rows of `posts` that have it."""

    def __init__(self, folder: Path, keys: pa.Array | None = None) -> None:
        """Open the index in `folder`. If `keys` are given, only those posts are searched."""
        self.posts = pq.read_table(folder / POSTS)
        if keys is not None:
            self.posts = self.posts.filter(pc.is_in(self.posts["key"], keys.cast(self.posts["key"].type)))
        pictures = pa.ipc.open_file(pa.memory_map(str(folder / PICTURES))).read_all()
        self._jpegs = pictures["jpeg"]
        self._places = {key: at for at, key in enumerate(pictures["image"].to_pylist())}

        self.stills = self._stills_of_each_post()
        self._words = {still["key"]: still["words"] for stills in self.stills for still in stills}
        by_still = rows_by_value([still["key"] for still in stills] for stills in self.stills)
        self._keys, self._with_still = list(by_still), list(by_still.values())
        vectors = [np.frombuffer(pictures[_EMBEDDING][self._places[key]].as_py(), np.float16) for key in self._keys]
        self._pictures = PictureSearch(Neighbours(np.array(vectors)), lambda row: self.jpeg(self._keys[row]))
        texts = zip(self.posts["text"].to_pylist(), self.stills, strict=True)
        by_wording = rows_by_value(wordings(text, stills[0]["words"] if stills else "") for text, stills in texts)
        self._texts, self._with_wording = TextSearch(list(by_wording)), list(by_wording.values())

    def _stills_of_each_post(self) -> list[list[dict[str, str]]]:
        if "stills" in self.posts.column_names:
            return self.posts["stills"].to_pylist()
        # A release of 0.2.0 knows one image for each post.
        return [[{"key": key, "words": ""}] if key else [] for key in self.posts["image"].to_pylist()]

    def jpeg(self, image: str) -> bytes:
        return self._jpegs[self._places[image]].as_py()

    def with_picture(
        self, vector: NDArray[np.floating], load: Callable[[], bytes], words: str = "", enough: int = CLOSEST
    ) -> list[list[int]]:
        copies = self._pictures.copies(
            vector, load, lambda row: not say_different_things(words, self._words[self._keys[row]])
        )
        return [self._with_still[found] for found in islice(copies, enough)]

    def with_text(self, text: str, words: str = "") -> list[list[int]]:
        found = (row for each in wordings(text, words) for row in self._texts.copies(each, CLOSEST))
        return [self._with_wording[row] for row in found]
