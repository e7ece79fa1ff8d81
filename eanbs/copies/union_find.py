"""Join linked items into clusters."""

import math
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet


class UnionFind:
    """Union-find over `range(count)`. Only linked items are stored, since most are singletons."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._linked = DisjointSet()

    def are_joined(self, one: int, other: int) -> bool:
        return one == other or (one in self._linked and other in self._linked and self._linked.connected(one, other))

    def join(self, one: int, other: int, limit: float = math.inf) -> bool:
        """Join two items' clusters, unless the result would hold over `limit` items. Tell whether they are joined."""
        if self.are_joined(one, other):
            return True
        self._linked.add(one)
        self._linked.add(other)
        if self._linked.subset_size(one) + self._linked.subset_size(other) > limit:
            return False
        return self._linked.merge(one, other)

    def lowest_members(self) -> list[int]:
        """Return, for each item, the lowest item of its cluster."""
        names = list(range(self._count))
        for members in self._linked.subsets():
            lowest = min(members)
            for item in members:
                names[item] = lowest
        return names

    def named_by_lowest(self, keys: Sequence[str]) -> dict[str, str]:
        """Given each item's key, map it to the key of its cluster's lowest item."""
        return {key: keys[lowest] for key, lowest in zip(keys, self.lowest_members(), strict=True)}
