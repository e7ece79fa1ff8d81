"""Dynamic batching of concurrent requests."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from eanbs.post import Post

MAX_BATCH = 64
"""A request may hold this many posts, and so may a batch."""
MAX_QUEUED = 256
"""The queue's limit in posts, for backpressure: beyond it, `submit` raises `QueueFull`."""

Answer = TypeVar("Answer")


class QueueFull(Exception):
    pass


class Batcher(Generic[Answer]):
    """Batches whatever arrived while the last batch ran, so a lone request never waits for a batch to fill."""

    def __init__(self, answer: Callable[[list[Post]], list[Answer]]) -> None:
        self._answer = answer
        self._waiting: deque[tuple[Sequence[Post], asyncio.Future[list[Answer]]]] = deque()
        self._arrived = asyncio.Event()
        self.queued = 0

    async def submit(self, posts: Sequence[Post]) -> list[Answer]:
        if self.queued + len(posts) > MAX_QUEUED:
            raise QueueFull
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((posts, answer))
        self.queued += len(posts)
        self._arrived.set()
        return await asyncio.shield(answer)

    async def run(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                await self._run_batch()

    async def _run_batch(self) -> None:
        batch: list[Post] = []
        answers = []
        while self._waiting and len(batch) + len(self._waiting[0][0]) <= MAX_BATCH:
            posts, answer = self._waiting.popleft()
            answers.append((answer, slice(len(batch), len(batch) + len(posts))))
            batch += posts
        self.queued -= len(batch)
        (results,) = await asyncio.gather(asyncio.to_thread(self._answer, batch), return_exceptions=True)
        for answer, own in answers:
            if isinstance(results, BaseException):
                answer.set_exception(results)
            else:
                answer.set_result(results[own])
