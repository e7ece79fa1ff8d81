"""Index of labelled posts, searched for near-duplicates of a new post. It is data, and no part of the model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eanbs.copies.index import PictureIndex
from eanbs.copies.minhash import TextSearch, rows_by_value
from eanbs.copies.store import StillStore
from eanbs.copies.texts import short_text, wordings
from eanbs.media.stills import Still

POSTS, STILLS = "labelled_posts.parquet", "stills.sqlite"
FEED = "feed"
"""Subfolder with a second index, of the feed's posts that the model was trained on."""
COLUMNS = ("key", "id", "text", "stills", "label", "created_at")
CLOSEST = 32
"""A search stops at this many stills or wordings, since a viral post may have thousands."""
_EARLIER_STILLS = "labelled_pictures.arrow"
"""A release with a bundle of format 1 or 2 has its stills in this file."""


def write_posts(folder: Path, posts: pa.Table, encoder: str) -> None:
    """Write the posts beside their stills. `encoder` is the revision of the copy encoder that embedded those."""
    pq.write_table(posts.replace_schema_metadata({"encoder": encoder}), folder / POSTS)


def encoder_of(folder: Path) -> str:
    is_earlier = (folder / _EARLIER_STILLS).exists()
    schema = _earlier_stills(folder).schema if is_earlier else pq.read_schema(folder / POSTS)
    return schema.metadata[b"encoder"].decode()


def _earlier_stills(folder: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(folder / _EARLIER_STILLS))).read_all()


class LabelledIndex:
    """Finds near-duplicate stills or wordings, the closest first, each as the rows of `posts` that have it."""

    def __init__(self, folder: Path, keys: pa.Array | None = None) -> None:
        """Open the index in `folder`. If `keys` are given, only those posts are searched."""
        self.posts = pq.read_table(folder / POSTS)
        if keys is not None:
            self.posts = self.posts.filter(pc.is_in(self.posts["key"], keys.cast(self.posts["key"].type)))
        self._keys = set(self.posts["key"].to_pylist())
        self.stills = self._stills_of_each_post()
        self._with_still = rows_by_value([still["key"] for still in stills] for stills in self.stills)
        self._pictures = PictureIndex(self._open_stills(folder))
        texts = zip(self.posts["text"].to_pylist(), self.stills, strict=True)
        by_wording = rows_by_value(wordings(text, stills[0]["words"] if stills else "") for text, stills in texts)
        self._texts = TextSearch(list(by_wording))
        self._with_wording = list(by_wording.values())

    def _stills_of_each_post(self) -> list[list[dict[str, str]]]:
        if "stills" in self.posts.column_names:
            return self.posts["stills"].to_pylist()
        # A release of 0.2.0 knows one image for each post.
        return [[{"key": key, "words": ""}] if key else [] for key in self.posts["image"].to_pylist()]

    def _open_stills(self, folder: Path) -> StillStore:
        if not (folder / _EARLIER_STILLS).exists():
            return StillStore.read_only(folder / STILLS)
        words, store = {still["key"]: still["words"] for stills in self.stills for still in stills}, StillStore.create()
        for batch in _earlier_stills(folder).to_batches():
            rows = (row.values() for row in batch.to_pylist() if row["image"] in words)
            store.add(
                Still(key, key, words[key], np.frombuffer(vector, np.float16), jpeg) for key, vector, jpeg in rows
            )
        return store

    def jpeg(self, still: str) -> bytes:
        return self._pictures.stills.with_key(still).jpeg

    def with_picture(self, still: Still, enough: int = CLOSEST) -> list[list[int]]:
        copies = self._pictures.copies_of(still, lambda other: other.key in self._with_still)
        return [self._with_still[found.key] for found in islice(copies, enough)]

    @cached_property
    def _short_texts(self) -> set[str | None]:
        texts = zip(self.posts["text"].to_pylist(), self.stills, strict=True)
        return {short_text(text) for text, stills in texts if not stills} - {None}

    def has_copy(self, post: Mapping[str, Any], still_of: Callable[[str], Still | None]) -> bool:
        """Tell whether a curated post duplicates an indexed one, exactly or in its text or one of its pictures."""
        if post["key"] in self._keys or self.with_text(post["text"], post["words"]):
            return True
        if not post["stills"] and short_text(post["text"]) in self._short_texts:
            return True
        for named in post["stills"] if self._with_still else ():
            if (still := still_of(named["key"])) and self.with_picture(replace(still, words=named["words"]), enough=1):
                return True
        return False

    def with_text(self, text: str, words: str = "") -> list[list[int]]:
        found = (row for each in wordings(text, words) for row in self._texts.copies(each, CLOSEST))
        return [self._with_wording[row] for row in found]
