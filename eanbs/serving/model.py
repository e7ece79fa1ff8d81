"""The served model, which is hot-reloaded when a symlink such as `releases/current` moves."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from eanbs.scoring.detector import Detector

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0


class LiveModel:
    """Reloads only when the symlink moves. A folder that is rewritten in place may be half written, so is ignored."""

    def __init__(self, link: Path, load: Callable[[Path], Detector]) -> None:
        self._link, self._load = link, load
        self._folder = link.resolve()
        self.detector = load(self._folder)
        self.stale = False
        """Whether the link points to a bundle that failed to load."""

    async def follow(self) -> None:
        """Load the new model whenever the link moves. The old one answers until then."""
        failed, retry = None, 0.0
        clock = asyncio.get_running_loop().time
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            folder = self._link.resolve()
            if folder != self._folder and (folder != failed or clock() >= retry):
                (loaded,) = await asyncio.gather(asyncio.to_thread(self._load, folder), return_exceptions=True)
                if isinstance(loaded, BaseException):
                    failed, retry = folder, clock() + _RETRY_SECONDS
                    log.error("Still serving %s, because %s did not load: %s", self.detector.model, folder, loaded)
                else:
                    self._folder, self.detector = folder, loaded
                    log.info("Now serving %s from %s", loaded.model, folder)
            self.stale = folder != self._folder
