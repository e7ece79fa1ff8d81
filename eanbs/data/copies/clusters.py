"""Join linked items into clusters."""

import math
from collections.abc import Sequence


class Clusters:
    """Union-find in which a cluster is named after its lowest item, and has a size that a join can respect."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._parent = list(range(len(sizes)))
        self._size = list(sizes)

    def find(self, item: int) -> int:
        parent = self._parent
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    def join(self, one: int, other: int, limit: float = math.inf) -> bool:
        """False if the link was skipped because the cluster would pass `limit`."""
        low, high = sorted((self.find(one), self.find(other)))
        if low != high:
            if self._size[low] + self._size[high] > limit:
                return False
            self._parent[high] = low
            self._size[low] += self._size[high]
        return True

    def names(self) -> list[int]:
        return [self.find(item) for item in range(len(self._parent))]
