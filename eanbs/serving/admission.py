"""Admission control: authenticate a request and shed load, before its body is read."""

import asyncio
import time
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from eanbs.pages.listening import has_token
from eanbs.serving.metrics import ServerMetrics

MAX_REQUESTS = 64
"""The limit on concurrent POST requests. With the limit on a body's size, it bounds the server's memory."""
UPLOAD_SECONDS = 30.0

_PROBES = ("/health", "/ready")


@dataclass
class Load:
    requests: int = 0

    @property
    def full(self) -> bool:
        return self.requests >= MAX_REQUESTS


def busy() -> JSONResponse:
    return JSONResponse({"detail": "The queue is full. Try again shortly."}, 503, {"Retry-After": "1"})


@dataclass
class Admission:
    app: ASGIApp
    token: str | None
    load: Load
    metrics: ServerMetrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            await self.app(scope, receive, send)
        elif self.token and not has_token(Headers(scope=scope), self.token):
            refusal = {"detail": "Send the server's token as `Authorization: Bearer TOKEN`."}
            await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif scope["method"] == "POST":
            await self._admit(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.monotonic(), 500

        async def in_time() -> Message:
            """Receive with a deadline, so that a stalled upload cannot keep its slot or delay a shutdown."""
            try:
                async with asyncio.timeout(began + UPLOAD_SECONDS - time.monotonic()):
                    return await receive()
            except TimeoutError:
                raise HTTPException(408, f"The body took over {UPLOAD_SECONDS:.0f} seconds to arrive.") from None

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        app = busy() if self.load.full else self.app
        self.load.requests += 1
        try:
            await app(scope, in_time, noting_status)
        finally:
            self.load.requests -= 1
            self.metrics.seconds.labels(status).observe(time.monotonic() - began)
