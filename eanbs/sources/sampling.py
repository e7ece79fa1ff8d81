"""Draw a sample of a feed."""

import heapq
from collections.abc import Iterable

from eanbs.sources.reader import Row
from eanbs.storage.hashing import digest


def sample_rows(rows: Iterable[Row], count: int) -> list[Row]:
    """Return the `count` rows with the lowest hashes: a uniform sample, stable when rows are added or reordered."""
    return heapq.nsmallest(count, rows, key=lambda row: digest(ascii((row.id, row.text)).encode()))
