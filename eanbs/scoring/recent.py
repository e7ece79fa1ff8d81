"""The encoders' outputs for the texts or images that a scorer has met lately."""

import threading
from collections.abc import Mapping
from typing import Generic, TypeVar

from cachetools import LRUCache

from eanbs.preprocessing.inputs import Arrays

_MAX_ENTRIES = 20_000


T = TypeVar("T")


class Recent(Generic[T]):
    def __init__(self, size_in_bytes: int, example: Arrays) -> None:
        fitting = size_in_bytes // sum(array.nbytes for array in example.values())
        self._entries: LRUCache[str, T] = LRUCache(min(_MAX_ENTRIES, fitting))
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        with self._lock:
            return self._entries.get(key)

    def update(self, entries: Mapping[str, T]) -> None:
        with self._lock:
            self._entries.update(entries)
