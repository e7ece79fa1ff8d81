"""The routes."""

import asyncio
from collections.abc import AsyncIterator, MutableMapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Annotated, Any
from urllib.parse import quote_from_bytes

from fastapi import Depends, FastAPI, File, Form, HTTPException, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from eanbs.post import Post
from eanbs.scoring.detector import Score
from eanbs.serving.admission import Admission, Load, busy
from eanbs.serving.batcher import MAX_QUEUED, Batcher, QueueFull
from eanbs.serving.metrics import Metrics
from eanbs.serving.model import LiveModel
from eanbs.serving.schemas import MAX_ID, Batch, Explained, Identity, Message, Scored

MAX_BODY = 20 * 2**20
_MAX_IMAGES = 8

_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": Message, "description": "The body cannot be parsed."},
    408: {"model": Message, "description": "The body came too slowly."},
    413: {"description": f"The body is over {MAX_BODY // 2**20} MiB."},
    422: {"model": Message, "description": "A field is wrong, or there are too many posts."},
    503: {"model": Message, "description": "The queue is full."},
}


def create_app(live: LiveModel, token: str | None) -> FastAPI:
    metrics, load, one_explanation = Metrics(), Load(), asyncio.Lock()

    def score_batch(posts: list[Post]) -> list[Score]:
        scores = list(live.detector.score_posts(posts))
        metrics.observe(scores)
        return scores

    batcher = Batcher(score_batch)
    metrics.queued.set_function(lambda: batcher.queued)
    metrics.withheld.set_function(lambda: bool(live.detector.poor_fit))
    metrics.stale.set_function(lambda: live.stale)

    @asynccontextmanager
    async def working(_: FastAPI) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(each) for each in (batcher.run(), live.follow())]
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
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={RequestValidationError: _invalid, QueueFull: _full},
    )
    app.add_middleware(_Utf8Forms)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY)
    app.add_middleware(Admission, token=token, load=load, metrics=metrics)
    # For the OpenAPI document. Admission does the checking, since a dependency runs only after the body is read.
    guarded = [Depends(HTTPBearer(auto_error=False))] if token else []

    async def scored(ids: Sequence[str | None], posts: Sequence[Post]) -> list[Scored]:
        return [Scored(id=id, **asdict(each)) for id, each in zip(ids, await batcher.submit(posts), strict=True)]

    @app.post("/score", responses=_REFUSALS, dependencies=guarded)
    async def score(sent: Annotated[tuple[str | None, Post], Depends(_post_in_form)]) -> Scored:
        """Score one post."""
        id, post = sent
        return (await scored([id], [post]))[0]

    @app.post("/explain", responses=_REFUSALS, dependencies=guarded)
    async def explain(sent: Annotated[tuple[str | None, Post], Depends(_post_in_form)]) -> Explained:
        """Name the words that most raise one post's score. This costs as much as scoring up to 41 texts."""
        id, post = sent
        async with one_explanation:
            detector, images = live.detector, [image for image in post.images if isinstance(image, bytes)]
            return Explained(
                id=id, model=detector.model, words=await asyncio.to_thread(detector.explain, post.text, images)
            )

    @app.post("/score/batch", responses=_REFUSALS, dependencies=guarded)
    async def score_several(batch: Batch) -> list[Scored]:
        """Score several posts, in order."""
        posts = [Post(post.text or "", (post.image,) if post.image else ()) for post in batch.posts]
        return await scored([post.id for post in batch.posts], posts)

    @app.get("/model", dependencies=guarded)
    async def model() -> Identity:
        """The model that answers now."""
        detector = live.detector
        return Identity(
            model=detector.model,
            device=detector.device,
            precision=detector.precision,
            fake_share=detector.fake_share,
            thresholds=detector.thresholds,
            notice=detector.poor_fit or detector.manifest.policy.why_no_fake(detector.fake_share),
            data_revision=detector.manifest.data_revision,
            encoders=detector.manifest.encoders,
            metrics=detector.manifest.metrics,
        )

    @app.get("/metrics", response_class=PlainTextResponse, dependencies=guarded)
    async def prometheus() -> Response:
        """The server's metrics, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Message:
        """The process answers. It listens only once its model has loaded."""
        return Message(detail="ok")

    @app.get("/ready", response_model=Message, responses={503: _REFUSALS[503]})
    async def ready() -> Response | Message:
        """The server would take another post."""
        return busy() if load.full or batcher.queued >= MAX_QUEUED else Message(detail="ok")

    return app


async def _post_in_form(
    request: Request,
    text: Annotated[str, Form()] = "",
    image: Annotated[
        list[UploadFile] | None, File(max_length=_MAX_IMAGES, description="Of several, the first usable counts.")
    ] = None,
    id: Annotated[str | None, Form(max_length=MAX_ID)] = None,
) -> tuple[str | None, Post]:
    form = await request.form()
    if not form or set(form) - {"text", "image", "id"} or len(form.getlist("text")) > 1:
        raise HTTPException(422, "Send a form with one `text`, a file `image`, or both. For JSON, use /score/batch.")
    # A browser sends a nameless, empty file where none was chosen.
    return id, Post(text, tuple([await each.read() for each in image or () if each.filename or each.size]))


@dataclass
class _Utf8Forms:
    """`curl -d` sends text unescaped, which Starlette would read as Latin-1."""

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
