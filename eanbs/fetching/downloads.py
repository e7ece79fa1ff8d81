"""Download URLs with per-host rate limits, size and time limits, and only from public addresses."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import aiohttp
from yarl import URL

from eanbs.fetching.guard import GuardedResolver, RefusedAddress
from eanbs.fetching.hosts import AT_ONCE, Host, HostUnavailable
from eanbs.fetching.links import as_written, host_of, redirected
from eanbs.fetching.progress import DownloadLog, name_of
from eanbs.preprocessing.images.image_bytes import MAX_BYTES, MAX_VIDEO_BYTES
from eanbs.preprocessing.images.video import container_of
from eanbs.storage.files import reporting_a_full_disk

FIRST_SECONDS = 15.0
"""A request's initial timeout. It grows by a second for every `_BYTES_A_SECOND` received."""
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.5
_BYTES_A_SECOND = 20_000
_MAX_SECONDS = 1800
_MAX_HEADER = 2**17
_MAX_REDIRECTS = 5
_MAX_THROTTLES = 20
_HOSTS_AT_ONCE = 64
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Result:
    outcome: str
    is_final: bool = True
    """False if a later run should retry the URL."""


@dataclass(frozen=True)
class _Redirect:
    to: URL


async def download_all(
    urls_by_host: Iterable[Iterator[str]],
    folder: Path,
    allowed_hosts: Collection[str],
    rate: float,
    progress: DownloadLog,
    on_result: Callable[[str, Result, Path], Awaitable[None]],
) -> None:
    """Download with per-host workers, so a slow host blocks no other. `on_result` gets the body's temporary file."""
    resolver = GuardedResolver(allowed_hosts)
    hosts = iter(urls_by_host)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(resolver=resolver, limit=_HOSTS_AT_ONCE * AT_ONCE),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=_MAX_SECONDS),
        max_line_size=_MAX_HEADER,
        max_field_size=_MAX_HEADER,
        headers={
            "User-Agent": f"eanbs/{version('eanbs')}",
            "Accept": "image/*,*/*;q=0.5",
            "Accept-Encoding": "identity",
        },
    ) as session:
        downloader = _Downloader(session, resolver, rate, progress)

        async def work_through(urls: Iterator[str]) -> None:
            for url in urls:
                draft = folder / f".{name_of(url)}.part"
                await on_result(url, await downloader.download(url, draft), draft)
                draft.unlink(missing_ok=True)

        async def serve_hosts() -> None:
            for urls in hosts:
                # More workers than concurrent requests, since some wait on the host they were redirected to.
                await asyncio.gather(*(work_through(urls) for _ in range(4 * AT_ONCE)))

        await asyncio.gather(*(serve_hosts() for _ in range(_HOSTS_AT_ONCE)))


class _Downloader:
    def __init__(
        self, session: aiohttp.ClientSession, resolver: GuardedResolver, rate: float, progress: DownloadLog
    ) -> None:
        self._session, self._resolver, self._rate, self._progress = session, resolver, rate, progress
        self._hosts: dict[str, Host] = {}

    async def download(self, link: str, draft: Path) -> Result:
        """Download a link. Redirects are followed here, not by aiohttp, so each hop is checked and rate-limited."""
        try:
            url = as_written(link)
            for _ in range(_MAX_REDIRECTS + 1):
                if url.scheme not in ("http", "https") or not url.raw_host:
                    return Result("not_http")
                answer = await self._ask_until_answered(url, draft)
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

    async def _ask_until_answered(self, url: URL, draft: Path) -> Result | _Redirect:
        if (name := host_of(str(url))) not in self._hosts:
            self._hosts[name] = Host(self._rate, self._progress.pause_of(name))
        host, failures, throttles = self._hosts[name], 0, 0
        while True:
            async with host.turn():
                answer = await self._ask(url, host, draft, pause=FIRST_PAUSE_SECONDS * 2 ** min(throttles, 6))
                if answer != _TIMEOUT:
                    host.timeouts_in_a_row, host.has_answered = 0, True
                elif not failures:  # A retry that times out is no new evidence against the host.
                    host.timeouts_in_a_row += 1
            if isinstance(answer, _Redirect) or answer.is_final:
                host.failures_in_a_row = 0
                return answer
            if answer.outcome == "throttled":
                throttles += 1
            else:
                failures += 1
            if failures >= (2 if answer == _TIMEOUT else ATTEMPTS) or throttles == _MAX_THROTTLES:
                host.failures_in_a_row += answer.outcome == "connection_failed"
                return answer
            if answer.outcome != "throttled":
                await asyncio.sleep(FIRST_PAUSE_SECONDS * 2 ** (failures - 1))

    async def _ask(self, url: URL, host: Host, draft: Path, pause: float) -> Result | _Redirect:
        try:
            await self._resolver.check_literal(url.raw_host or "", url.port or 0)
            async with (
                asyncio.timeout(FIRST_SECONDS) as deadline,
                self._session.get(url, allow_redirects=False) as response,
            ):
                status, retry_after = response.status, response.headers.get("Retry-After")
                if status == 429 or (status == 503 and retry_after):
                    host.pause(retry_after, pause)
                    self._progress.record_pause(host_of(str(url)), host.paused_until)
                    return Result("throttled", is_final=False)
                if status in _REDIRECTS and "Location" in response.headers:
                    return _Redirect(redirected(url, response.headers["Location"]))
                if status != 200:
                    return Result(f"http_{status}", is_final=status < 500 and status != 408)
                with reporting_a_full_disk(draft.parent):
                    return await _save_body(response, draft, deadline)
        except TimeoutError:
            return _TIMEOUT
        except aiohttp.InvalidURL:
            return Result("not_http")
        except (aiohttp.ClientError, OSError):
            return Result("connection_failed", is_final=False)


_TIMEOUT = Result("timeout", is_final=False)


async def _save_body(response: aiohttp.ClientResponse, draft: Path, deadline: asyncio.Timeout) -> Result:
    if (response.content_length or 0) > MAX_VIDEO_BYTES:
        return Result("too_large")
    start = b""
    with draft.open("wb") as file:
        async for block in response.content.iter_chunked(2**16):
            start = (start + block)[:12] if len(start) < 12 else start
            file.write(block)
            limit = MAX_VIDEO_BYTES if container_of(start) or len(start) < 12 else MAX_BYTES
            if max(file.tell(), response.content_length or 0) > limit:
                return Result("too_large")
            deadline.reschedule((deadline.when() or 0) + len(block) / _BYTES_A_SECOND)
    return Result("ok")
