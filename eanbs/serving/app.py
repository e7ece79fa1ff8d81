"""Assemble the server's application, and start it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, MutableMapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote_from_bytes

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from eanbs.errors import EanbsError
from eanbs.fact_checks.matching import Matcher
from eanbs.pages.listening import NO_TELEMETRY, listen, token_for
from eanbs.scoring.detector import Detector
from eanbs.serving.admission import Admission, Load, busy
from eanbs.serving.batcher import MAX_QUEUED, QueueFull
from eanbs.serving.metrics import ServerMetrics
from eanbs.serving.model import LiveModel
from eanbs.serving.routes import MAX_BODY, REFUSALS, matching_routes, scoring_routes
from eanbs.serving.schemas import Message

log = logging.getLogger(__name__)


def create_app(live: LiveModel | None, token: str | None, matcher: Matcher | None = None) -> FastAPI:
    metrics, load = ServerMetrics(), Load()
    parts = ([scoring_routes(live, metrics)] if live else []) + ([matching_routes(matcher)] if matcher else [])
    batchers = [batcher for _, batcher in parts]
    metrics.queued.set_function(lambda: sum(batcher.queued for batcher in batchers))

    @asynccontextmanager
    async def working(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(batcher.run()) for batcher in batchers]
        tasks += [asyncio.create_task(live.follow())] if live else []
        yield
        for task in tasks:
            task.cancel()

    app = FastAPI(
        title="eanbs",
        version=version("eanbs"),
        lifespan=working,
        # FastAPI's own documentation pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry=NO_TELEMETRY,
        exception_handlers={RequestValidationError: _invalid, QueueFull: _full},
    )
    app.add_middleware(_Utf8Forms)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY)
    app.add_middleware(Admission, token=token, load=load, metrics=metrics)
    # For the OpenAPI document. Admission does the checking, since a dependency runs only after the body is read.
    guarded = [Depends(HTTPBearer(auto_error=False))] if token else []
    for router, _ in parts:
        app.include_router(router, dependencies=guarded)

    @app.get("/metrics", response_class=PlainTextResponse, dependencies=guarded)
    async def prometheus() -> Response:
        """The server's metrics, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Message:
        """The process answers. It listens only once its model and its index have loaded."""
        return Message(detail="ok")

    @app.get("/ready", response_model=Message, responses={503: REFUSALS[503]})
    async def ready() -> Response | Message:
        """The server would take another post."""
        return busy() if load.full or any(each.queued >= MAX_QUEUED for each in batchers) else Message(detail="ok")

    return app


@dataclass
class _Utf8Forms:
    """Percent-encodes a form's non-ASCII bytes. `curl -d` sends them raw, and Starlette would read them as Latin-1."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def escaped() -> MutableMapping[str, Any]:
            message = await receive()
            return {**message, "body": quote_from_bytes(message.get("body", b""), bytes(range(128))).encode()}

        plain = scope["type"] == "http" and "urlencoded" in Request(scope).headers.get("content-type", "").lower()
        await self.app(scope, escaped if plain else receive, send)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    """Name the wrong fields. FastAPI's own answer repeats the input, which may be huge or impossible to encode."""
    problems = "; ".join(f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}" for each in error.errors()[:5])
    return JSONResponse({"detail": problems.encode(errors="replace").decode()}, 422)


async def _full(_: Request, error: QueueFull) -> Response:
    return busy()


def serve(
    bundle: Path | None, load: Callable[[Path], Detector], host: str, port: int, index: Path | None = None
) -> None:
    if not bundle and not index:
        raise EanbsError("Give a bundle with --model, an index of fact-checks with --index, or both.")
    token = token_for(host)
    live = LiveModel(bundle, load) if bundle else None
    if live:
        log.info("Serving %s on %s at %s", live.detector.model, live.detector.device, live.detector.precision)
    listen(create_app(live, token, Matcher.load(index) if index else None), host, port, token)
