"""Near-duplicate picture index: embeddings retrieve candidates, and keypoints and pixels verify them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from eanbs.copies import pictures
from eanbs.copies.store import StillStore
from eanbs.copies.texts import differ_in_content
from eanbs.media.stills import Still
from eanbs.preprocessing.images.decoding import with_decoded
from eanbs.storage.files import write_bytes
from eanbs.storage.hashing import verified, with_checksum

_MAX_NEIGHBOURS = 256
"""Caps the search, since screenshots of one layout are all neighbours and would be compared pairwise."""
_UNSAVED = 256


class PictureIndex:
    def __init__(self, stills: StillStore, search_file: Path | None = None) -> None:
        """Index `stills`. `search_file` caches the faiss index; it may be missing, or lack the latest stills."""
        self.stills, self._search_file = stills, search_file
        self._neighbours: pictures.Neighbours | None = None
        self._saved = 0
        self._building = threading.Lock()
        self._views = lru_cache(maxsize=2048)(lambda number: _views_of(stills.numbered(number)))

    def add(self, stills: Iterable[Still]) -> None:
        neighbours = self._search()
        self.stills.add(stills)
        neighbours.add(self.stills.embeddings(first=len(neighbours)))

    def copies_of(self, still: Still, is_wanted: Callable[[Still], bool] = lambda other: True) -> Iterator[Still]:
        """Yield a picture's direct near-duplicates, the most similar first. Each is verified lazily."""
        neighbours, own_views = self._search(), cache(lambda: _views_of(still))
        tried = {-1}
        count, misses = pictures.NEIGHBOURS, 0
        while len(neighbours) and still.jpeg:
            for number in neighbours.nearest(still.embedding[None], count)[0].tolist():
                if number in tried:
                    continue
                tried.add(number)
                other = self.stills.numbered(number)
                if other.jpeg and is_wanted(other) and not differ_in_content(still.words, other.words):
                    if pictures.is_copy(own_views(), self._views(number)):
                        yield other
                    else:
                        misses += 1
            if 2 * (len(tried) - 1 - misses) < count or count >= _MAX_NEIGHBOURS:
                break
            count *= 2  # A viral picture has more copies than neighbours were asked for.

    def save_search(self) -> None:
        """Save the faiss index, if enough stills are new. The stills must have been committed.

        Adding a few stills again at the next load is faster than rewriting a large file.
        """
        if self._search_file and self._neighbours and len(self._neighbours) >= self._saved + _UNSAVED:
            write_bytes(self._search_file, with_checksum(self._neighbours.to_bytes()))
            self._saved = len(self._neighbours)

    def _search(self) -> pictures.Neighbours:
        with self._building:
            if self._neighbours is None:
                self._neighbours = self._saved_search()
                self._saved = len(self._neighbours)
                self._neighbours.add(self.stills.embeddings(first=len(self._neighbours)))
            return self._neighbours

    def _saved_search(self) -> pictures.Neighbours:
        with suppress(OSError, RuntimeError):
            if self._search_file and (content := verified(self._search_file.read_bytes())):
                saved = pictures.Neighbours.from_bytes(content)
                if len(saved) <= len(self.stills):
                    return saved
        return pictures.Neighbours()


def _views_of(still: Still) -> tuple[pictures.Keypoints, pictures.Keypoints]:
    return with_decoded(still.jpeg, pictures.keypoints_with_mirror)
