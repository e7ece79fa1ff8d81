"""The desk's routes."""

import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image
from pydantic import BaseModel, Field, StringConstraints
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Label, Step
from eanbs.desk.work import downloads, findings
from eanbs.desk.work.background import Background
from eanbs.desk.work.board import Board
from eanbs.desk.work.display import show
from eanbs.desk.work.polling import KEY, Key, Name, Poll, answer_poll
from eanbs.errors import EanbsError
from eanbs.media.stills import as_jpeg
from eanbs.pages.listening import NO_TELEMETRY, has_token, listen, token_for
from eanbs.post import UnusableImage
from eanbs.preprocessing.images.decoding import with_decoded
from eanbs.preprocessing.images.image_bytes import read_file

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src blob: data:; media-src blob:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

FileKey = Annotated[str, InPath(pattern=KEY)]


class Marking(BaseModel):
    who: Name
    step: Name
    posts: list[Key]
    label: Label | None
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    settling: list[Key] = []
    """The items whose disagreement the reviewer has seen."""


class Undoing(BaseModel):
    who: Name
    step: Name
    undone: Name


class FindingsPage(findings.Filter):
    limit: Annotated[int, Field(ge=1)] = 50


class Download(findings.Filter):
    address: Annotated[str, StringConstraints(max_length=500)]
    """The desk's URL as the browser sees it, which a server behind a proxy does not know."""


def serve_desk(folder: Path, host: str, port: int) -> None:
    token = token_for(host)
    desk = Desk.at(folder.absolute())
    with desk.translating_errors():
        board = Board(desk)
        if (problem := board.db.execute("PRAGMA main.quick_check").fetchone()[0]) != "ok":
            raise desk.damaged(problem)
        app = create_app(board, token)
    log.info("The desk is at http://%s:%d/", f"[{host}]" if ":" in host else host, port)
    listen(app, host, port, token, log_level="warning")


def create_app(board: Board, token: str | None) -> FastAPI:
    background = Background(board)

    @asynccontextmanager
    async def working(_: FastAPI) -> AsyncIterator[None]:
        with background.running():
            yield

    app = FastAPI(
        lifespan=working,
        openapi_url=None,
        telemetry=NO_TELEMETRY,
        exception_handlers={sqlite3.Error: _failed, EanbsError: _failed, RequestValidationError: _invalid},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=2**24)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, token) or await proceed(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    _add_routes_for_marking(app, board, background)
    _add_routes_for_findings(app, board.desk)
    _add_routes_for_media(app, board.desk)
    app.mount("/", StaticFiles(directory=Path(__file__).parents[1] / "page", html=True))
    return app


def _add_routes_for_marking(app: FastAPI, board: Board, background: Background) -> None:
    @contextmanager
    def saving() -> Iterator[None]:
        with board.lock:
            board.require_in_place()
            yield
            board.require_in_place()
        background.new_marks.set()

    @app.post("/api/look")
    def poll_the_desk(poll: Poll) -> JSONResponse:
        with board.lock:
            board.require_in_place()
            return JSONResponse(answer_poll(board, poll))

    @app.post("/api/marks")
    def mark(marking: Marking) -> JSONResponse:
        with saving():
            if not all(
                board.db.execute("SELECT 1 FROM items WHERE key = ?", [key]).fetchone() for key in marking.posts
            ):
                raise HTTPException(404, "A post on this card has been replaced or removed.")
            step = Step(marking.who, marking.step)
            board.marks.store(step, dict.fromkeys(marking.posts), marking.label, marking.note, set(marking.settling))
        return JSONResponse({"saved": True})

    @app.post("/api/undo")
    def undo(undoing: Undoing) -> JSONResponse:
        with saving():
            board.marks.undo(Step(undoing.who, undoing.step), undoing.undone)
        return JSONResponse({"saved": True})


def _add_routes_for_findings(app: FastAPI, desk: Desk) -> None:
    """Add the findings' routes. They use their own connection, so that a long read blocks no reviewer."""

    @contextmanager
    def at_one_moment() -> Iterator[sqlite3.Connection]:
        with desk.opened() as db:
            db.execute("BEGIN")
            yield db

    @app.post("/api/findings")
    def list_findings(page: FindingsPage) -> JSONResponse:
        with at_one_moment() as db:
            found = findings.find(db, page)
            listed = findings.describe(db, found[: page.limit])
            shown = [asdict(each) | {"text": show(each.text or each.words), "words": None} for each in listed]
            return JSONResponse({"count": len(found), "findings": shown, "reviewers": findings.reviewers(db)})

    @app.post("/api/findings.{format}")
    def download(format: Literal["csv", "json"], wanted: Download) -> Response:
        with at_one_moment() as db:
            listed = findings.describe(db, findings.find(db, wanted))
            if format == "csv":
                return Response(downloads.as_csv(listed, wanted.address), media_type="text/csv")
            return Response(downloads.as_claim_reviews(db, listed, wanted.address), media_type="application/json")


def _add_routes_for_media(app: FastAPI, desk: Desk) -> None:
    @app.get("/api/pictures/{key}")
    def picture(key: FileKey, large: bool = False) -> Response:
        try:
            side = 1600 if large else 640
            content = with_decoded(read_file(desk.image(key)), lambda image: _preview(image, side), side // 2)
        except UnusableImage as error:
            raise HTTPException(404, f"The picture is {error}.") from error
        return Response(content, media_type="image/jpeg")

    @app.get("/api/videos/{key}")
    def video(key: FileKey) -> Response:
        if not desk.image(key).is_file():
            raise HTTPException(404, "The video is missing.")
        return FileResponse(desk.image(key), media_type="video/mp4")  # Browsers sniff the real container.


def _refusal(request: Request, token: str | None) -> Response | None:
    if not request.scope["path"].startswith("/api/"):
        return None
    # CSRF protection: a cross-origin page needs CORS permission to send this header, and we never grant it.
    if "x-desk" not in request.headers:
        return JSONResponse({"detail": "Only the desk's own page may ask this."}, 403)
    if token and not has_token(request.headers, token):
        return JSONResponse({"detail": "This desk needs its token."}, 401)
    return None


def _preview(image: Image.Image, width: int) -> bytes:
    """Re-encode a picture, so the page gets only our own JPEGs. It may be tall, to keep a long screenshot legible."""
    small = image.copy()
    small.thumbnail((width, 8 * width))
    return as_jpeg(small, quality=85)


async def _failed(_: Request, error: Exception) -> Response:
    detail = str(error) if isinstance(error, EanbsError) else f"The desk's database failed: {error}."
    log.error("%s", detail)
    return JSONResponse({"detail": detail}, 503)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    return JSONResponse({"detail": f"The request is wrong: {error.errors()[0]['msg']}."}, 422)
