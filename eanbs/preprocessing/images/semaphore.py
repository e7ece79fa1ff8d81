"""A weighted semaphore that bounds memory use, however many threads there are."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class WeightedSemaphore:
    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        """Block until `amount` is free, and hold it for the duration of the context."""
        amount = min(amount, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify_all()
