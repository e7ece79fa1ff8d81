"""Download URLs politely, within limits, and only from public addresses."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from importlib.metadata import version

import aiohttp
from yarl import URL

from eanbs.fetching.guard import GuardedResolver, RefusedAddress
from eanbs.fetching.hosts import Host, HostUnavailable
from eanbs.fetching.progress import Progress
from eanbs.preprocessing.image_bytes import MAX_BYTES

MAX_SECONDS = 60.0
"""One request may take this long, from connecting to the last byte."""
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.5
_MAX_REDIRECTS = 5
_MAX_THROTTLES = 20
_WORKERS = 16
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Result:
    outcome: str
    content: bytes = b""
    is_final: bool = True
    """If it is not, a later run asks again."""


@dataclass(frozen=True)
class _Redirect:
    to: URL


async def download_all(
    urls: Iterator[str],
    allowed_hosts: Collection[str],
    rate: float,
    progress: Progress,
    on_result: Callable[[str, Result], None],
) -> None:
    resolver = GuardedResolver(allowed_hosts)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(resolver=resolver),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=MAX_SECONDS, sock_connect=15),
        headers={
            "User-Agent": f"eanbs/{version('eanbs')}",
            "Accept": "image/*,*/*;q=0.5",
            "Accept-Encoding": "identity",
        },
    ) as session:
        downloader = _Downloader(session, resolver, rate, progress)

        async def work() -> None:
            for url in urls:
                on_result(url, await downloader.download(url))

        await asyncio.gather(*(work() for _ in range(_WORKERS)))


class _Downloader:
    def __init__(
        self, session: aiohttp.ClientSession, resolver: GuardedResolver, rate: float, progress: Progress
    ) -> None:
        self._session, self._resolver, self._rate, self._progress = session, resolver, rate, progress
        self._hosts: dict[str, Host] = {}

    async def download(self, link: str) -> Result:
        """Follow redirects here, and not in aiohttp, so that each one is checked and paced like the first."""
        try:
            url = URL(link)
            for _ in range(_MAX_REDIRECTS + 1):
                if url.scheme not in ("http", "https") or not url.raw_host:
                    return Result("not_http")
                answer = await self._ask_until_answered(url, url.raw_host)
                if isinstance(answer, Result):
                    return answer
                url = answer.to
        except RefusedAddress:
            return Result("private_address", is_final=False)  # The user may yet allow the host.
        except HostUnavailable as error:
            return Result(error.outcome, is_final=False)
        except ValueError:
            return Result("not_http")
        return Result("too_many_redirects")

    async def _ask_until_answered(self, url: URL, name: str) -> Result | _Redirect:
        if name not in self._hosts:
            self._hosts[name] = Host(self._rate, self._progress.pause_of(name))
        host, failures, throttles = self._hosts[name], 0, 0
        while True:
            async with host.turn():
                answer = await self._ask(url, name, host, pause=FIRST_PAUSE_SECONDS * 2 ** min(throttles, 6))
            if isinstance(answer, _Redirect) or answer.is_final:
                host.failures_in_a_row = 0
                return answer
            if answer.outcome == "throttled":
                throttles += 1
            else:
                failures += 1
            if failures == ATTEMPTS or throttles == _MAX_THROTTLES:
                host.failures_in_a_row += answer.outcome in ("timeout", "connection_failed")
                return answer
            if answer.outcome != "throttled":
                await asyncio.sleep(FIRST_PAUSE_SECONDS * 2 ** (failures - 1))

    async def _ask(self, url: URL, name: str, host: Host, pause: float) -> Result | _Redirect:
        try:
            await self._resolver.check_literal(name, url.port or 0)
            async with self._session.get(url, allow_redirects=False) as response:
                status, retry_after = response.status, response.headers.get("Retry-After")
                if status == 429 or (status == 503 and retry_after):
                    host.pause(retry_after, pause)
                    self._progress.record_pause(name, host.paused_until)
                    return Result("throttled", is_final=False)
                if status in _REDIRECTS and "Location" in response.headers:
                    return _Redirect(url.join(URL(response.headers["Location"])))
                if status != 200:
                    return Result(f"http_{status}", is_final=status < 500 and status != 408)
                return await _read_body(response)
        except TimeoutError:
            return Result("timeout", is_final=False)
        except aiohttp.InvalidURL:
            return Result("not_http")
        except (aiohttp.ClientError, OSError):
            return Result("connection_failed", is_final=False)


async def _read_body(response: aiohttp.ClientResponse) -> Result:
    if (response.content_length or 0) > MAX_BYTES:
        return Result("too_large")
    content = bytearray()
    async for block in response.content.iter_chunked(2**16):
        content += block
        if len(content) > MAX_BYTES:
            return Result("too_large")
    return Result("ok", bytes(content))
