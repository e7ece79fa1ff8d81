"""The desk's routes."""

import logging
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image
from pydantic import BaseModel, Field, StringConstraints
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from eanbs.desk import cards, reasons
from eanbs.desk.board import Board, View
from eanbs.desk.fact_checks import catch_up
from eanbs.desk.marks import Label
from eanbs.desk.marks_table import write_marks_table
from eanbs.desk.search import find_claims
from eanbs.desk.store import Desk
from eanbs.errors import EanbsError
from eanbs.listening import bears, listen, token_for
from eanbs.media.stills import as_jpeg
from eanbs.post import UnusableImage
from eanbs.preprocessing.image_bytes import read_file
from eanbs.preprocessing.images import with_decoded

log = logging.getLogger(__name__)

_LISTED = 30
_KEY = "^[0-9a-f]{32}$"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

Key = Annotated[str, StringConstraints(pattern=_KEY)]
CardId = Annotated[int, Field(ge=0, lt=2**62)]


class Reviewer(BaseModel):
    who: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]
    session: Annotated[str, StringConstraints(max_length=60)] = ""
    """It tells one page from another, whoever sits at them."""


class Looking(Reviewer):
    view: View = "todo"
    query: Annotated[str, StringConstraints(max_length=300)] = ""
    card: CardId | None = None
    """The card in hand. If there is none and `deal` is set, one is dealt."""
    deal: bool = False
    skipped: list[CardId] = []
    version: str = ""
    """If the desk still has this version, the card is not sent again."""


class Marking(Reviewer):
    labels: Annotated[dict[Key, Label | None], Field(max_length=4 * cards.MAX_ITEMS)]
    settling: list[Key] = []
    """The items whose disagreement the reviewer has seen."""
    undoes: bool = False


def serve_desk(folder: Path, host: str, port: int) -> None:
    token, desk = token_for(host), Desk(folder)
    if not desk.exists:
        raise EanbsError(f"{folder} is not a desk. Make one with: eanbs review POSTS --model BUNDLE --out {folder}")
    with desk.opened():  # This names the desk if it is damaged.
        app = create_app(Board(desk), token)
    log.info("The desk is at http://%s:%d/", f"[{host}]" if ":" in host else host, port)
    listen(app, host, port, token, log_level="warning")


def create_app(board: Board, token: str | None) -> FastAPI:
    wake, stop = threading.Event(), threading.Event()

    @asynccontextmanager
    async def working(_: FastAPI) -> AsyncIterator[None]:
        (keeper := threading.Thread(target=_keep_up, args=(board, wake, stop), daemon=True)).start()
        threading.Thread(target=_follow_indexes, args=(board.desk, stop), daemon=True).start()
        yield
        stop.set()
        wake.set()
        keeper.join()

    app = FastAPI(
        lifespan=working,
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={sqlite3.Error: _failed, RequestValidationError: _invalid},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=2**21)

    @app.middleware("http")
    async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, token) or await proceed(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.post("/api/look")
    def look(looking: Looking) -> JSONResponse:
        with board.lock:
            return JSONResponse(_look(board, looking))

    @app.post("/api/marks")
    def mark(marking: Marking) -> JSONResponse:
        with board.lock:
            known = (board.db.execute("SELECT 1 FROM items WHERE key = ?", [key]).fetchone() for key in marking.labels)
            if not all(known):
                raise HTTPException(404, "This desk has no such post. Reload the page.")
            board.mark(marking.who, marking.labels, set(marking.settling), marking.undoes)
        wake.set()
        return JSONResponse({"saved": True})

    @app.get("/api/pictures/{key}")
    def picture(key: Annotated[str, InPath(pattern=_KEY)], large: bool = False) -> Response:
        try:
            side = 1600 if large else 640
            content = with_decoded(read_file(board.desk.image(key)), lambda image: _preview(image, side), side // 2)
        except UnusableImage as error:
            raise HTTPException(404, f"The picture is {error}.") from error
        return Response(content, media_type="image/jpeg")

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _refusal(request: Request, token: str | None) -> Response | None:
    if not request.scope["path"].startswith("/api/"):
        return None
    # Another site's page cannot send this header without our leave, which we never give.
    if "x-desk" not in request.headers:
        return JSONResponse({"detail": "Only the desk's own page may ask this."}, 403)
    if token and not bears(request.headers, token):
        return JSONResponse({"detail": "This desk needs its token."}, 401)
    return None


def _look(board: Board, looking: Looking) -> cards.Json:
    board.notice_new_marks()
    lists, session, card = board.lists(), looking.session, looking.card
    listed = board.search(looking.query) if looking.query.strip() else lists[looking.view]
    if card is None and looking.deal:
        # Whoever searches, or looks over finished work, wants that very card, even if a colleague has it.
        is_work = not looking.query.strip() and looking.view != "done"
        free = (each for each in listed if each not in looking.skipped)
        card = board.deal(session, looking.who, free) if is_work else next(free, None)
    board.hold(session, looking.who, card)
    holders, version = board.holders(session), f"{board.posts_version} {board.marks.last_id} {card}"
    answer = {
        "version": version,
        "counts": {view: len(each) for view, each in lists.items()},
        "found": len(listed),
        "entries": [cards.describe_entry(board, each) | {"holder": holders.get(each)} for each in listed[:_LISTED]],
        "holder": holders.get(card) if card else None,
    }
    if version != looking.version:
        found = find_claims(board.db, looking.query)
        answer["card"] = cards.describe_card(board, card, looking.who, found) if card else None
        answer["track_record"] = reasons.track_record(board.progress.claims.values())
        answer["latest"] = [cards.describe_entry(board, each) for each in board.lately_marked(5)]
    return answer


def _preview(image: Image.Image, width: int) -> bytes:
    """The page gets only JPEGs that we made. One may be tall, so that a long screenshot stays legible."""
    small = image.copy()
    small.thumbnail((width, 8 * width))
    return as_jpeg(small, quality=85)


def _keep_up(board: Board, wake: threading.Event, stop: threading.Event) -> None:
    """Keep the marks table up to date, and take in new days."""
    written = None
    while True:
        is_last = stop.is_set()
        wake.clear()
        try:
            if (latest := board.marks.last_id) != written:
                began = time.monotonic()
                write_marks_table(board.desk)
                written = latest
                stop.wait(5 * (time.monotonic() - began))  # A large table must leave the reviewers most of the time.
            board.notice_new_posts()
        except (EanbsError, OSError, sqlite3.Error) as error:
            log.warning("%s", error)
            stop.wait(30)
        if is_last:
            return
        wake.wait(1)


def _follow_indexes(desk: Desk, stop: threading.Event) -> None:
    with closing(desk.posts()) as db:
        while not stop.wait(2):
            try:
                catch_up(desk, db)
            except (EanbsError, OSError, sqlite3.Error) as error:
                log.warning("New fact-checks do not reach the cards: %s", error)
                stop.wait(60)


async def _failed(_: Request, error: sqlite3.Error) -> Response:
    log.error("The desk's database failed: %s", error)
    return JSONResponse({"detail": f"The desk's database failed: {error}."}, 503)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    return JSONResponse({"detail": f"The request is wrong: {error.errors()[0]['msg']}."}, 422)
