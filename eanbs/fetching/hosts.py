"""Rate-limit the requests to one host."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime

AT_ONCE = 4
MAX_WAIT_SECONDS = 300
"""A host that asks for a longer pause is left for a later run."""
_MAX_FAILURES = 25
"""A host that fails this many times in a row is taken to be down for this run."""
_MAX_FIRST_TIMEOUTS = AT_ONCE + 1
"""A host that has never responded is taken to be down after timeouts on this many URLs."""


class HostUnavailable(Exception):
    def __init__(self, outcome: str) -> None:
        self.outcome = outcome


class Host:
    def __init__(self, rate: float, paused_until: float) -> None:
        self.paused_until = paused_until
        self.failures_in_a_row = self.timeouts_in_a_row = 0
        self.has_answered = False
        self._gap = 1 / rate
        self._next_request = 0.0
        self._slots = asyncio.Semaphore(AT_ONCE)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait for a connection slot and the rate limit. Raise `HostUnavailable` to give up on the host."""
        async with self._slots:
            while (wait := max(self.paused_until, self._next_request) - time.time()) > 0:
                if self.paused_until - time.time() > MAX_WAIT_SECONDS:
                    raise HostUnavailable("throttled")
                await asyncio.sleep(wait)
            if self.failures_in_a_row >= _MAX_FAILURES:
                raise HostUnavailable("connection_failed")
            if self.timeouts_in_a_row >= (_MAX_FAILURES if self.has_answered else _MAX_FIRST_TIMEOUTS):
                raise HostUnavailable("timeout")
            self._next_request = time.time() + self._gap
            yield

    def pause(self, retry_after: str | None, default_seconds: float) -> None:
        """Back off as the `Retry-After` header says, in seconds or as a date."""
        until = time.time() + default_seconds
        with suppress(ValueError, OverflowError):
            if retry_after and retry_after.strip().isdigit():
                until = time.time() + int(retry_after)
            elif retry_after:
                until = parsedate_to_datetime(retry_after).timestamp()
        self.paused_until = max(self.paused_until, until)
