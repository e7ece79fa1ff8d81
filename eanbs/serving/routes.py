"""The routes that score posts, and those that match them with fact-checks."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, HTTPException, Request, UploadFile

from eanbs.fact_checks.matching import Matcher
from eanbs.post import Post
from eanbs.scoring.detector import Score
from eanbs.serving.batcher import Batcher
from eanbs.serving.metrics import ServerMetrics
from eanbs.serving.model import LiveModel
from eanbs.serving.schemas import MAX_ID, Batch, Explained, Identity, Matched, Message, Scored
from eanbs.verdicts import expected_prevalence

MAX_BODY = 20 * 2**20
_MAX_IMAGES = 8

REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": Message, "description": "The body cannot be parsed."},
    408: {"model": Message, "description": "The body came too slowly."},
    413: {"description": f"The body is over {MAX_BODY // 2**20} MiB."},
    422: {"model": Message, "description": "A field is wrong, or there are too many posts."},
    503: {"model": Message, "description": "The queue is full."},
}

Routes = tuple[APIRouter, Batcher[Any]]


async def _post_in_form(
    request: Request,
    text: Annotated[str, Form()] = "",
    image: Annotated[
        list[UploadFile] | None, File(max_length=_MAX_IMAGES, description="Of several, a model sees the first usable.")
    ] = None,
    id: Annotated[str | None, Form(max_length=MAX_ID)] = None,
) -> tuple[str | None, Post]:
    form = await request.form()
    if not form or set(form) - {"text", "image", "id"} or len(form.getlist("text")) > 1:
        batch = "/match/batch" if request.url.path == "/match" else "/score/batch"
        raise HTTPException(422, f"Send a form with one `text`, a file `image`, or both. For JSON, use {batch}.")
    # A browser sends a nameless, empty file where none was chosen.
    return id, Post(text, tuple([await each.read() for each in image or () if each.filename or each.size]))


Sent = Annotated[tuple[str | None, Post], Depends(_post_in_form)]


def _posts_in(batch: Batch) -> list[tuple[str | None, Post]]:
    return [(post.id, Post(post.text or "", (post.image,) if post.image else ())) for post in batch.posts]


def scoring_routes(live: LiveModel, metrics: ServerMetrics) -> Routes:
    def score_batch(posts: list[Post]) -> list[Score]:
        scores = list(live.detector.score_posts(posts))
        metrics.observe(scores)
        return scores

    router, batcher, one_explanation = APIRouter(), Batcher(score_batch), asyncio.Lock()
    metrics.stale.set_function(lambda: live.stale)

    async def scored(sent: Sequence[Sent]) -> list[Scored]:
        scores = await batcher.submit([post for _, post in sent])
        return [Scored(id=id, **asdict(each)) for (id, _), each in zip(sent, scores, strict=True)]

    @router.post("/score", responses=REFUSALS)
    async def score(sent: Sent) -> Scored:
        """Score one post."""
        return (await scored([sent]))[0]

    @router.post("/score/batch", responses=REFUSALS)
    async def score_several(batch: Batch) -> list[Scored]:
        """Score several posts, in order."""
        return await scored(_posts_in(batch))

    @router.post("/explain", responses=REFUSALS)
    async def explain(sent: Sent) -> Explained:
        """Name the words that most raise one post's score. This costs as much as scoring up to 41 texts."""
        id, post = sent
        async with one_explanation:
            detector, images = live.detector, [image for image in post.images if isinstance(image, bytes)]
            words = await asyncio.to_thread(detector.explain, post.text, images)
            return Explained(id=id, model=detector.model, words=words)

    @router.get("/model")
    async def model() -> Identity:
        """The model that answers now."""
        detector = live.detector
        return Identity(
            model=detector.model,
            device=detector.device,
            precision=detector.precision,
            fake_share=expected_prevalence(detector.fake_share),
            thresholds=detector.thresholds,
            notice=detector.manifest.policy.why_no_fake(detector.fake_share),
            data_revision=detector.manifest.data_revision,
            encoders=detector.manifest.encoders,
            metrics=detector.manifest.metrics,
        )

    return router, batcher


def matching_routes(matcher: Matcher) -> Routes:
    router, batcher = APIRouter(), Batcher(lambda posts: list(matcher.match_posts(posts)))

    async def matched(sent: Sequence[Sent]) -> list[Matched]:
        matches = await batcher.submit([post for _, post in sent])
        return [
            Matched(**asdict(match), id=id, rank=rank)
            for (id, _), of_post in zip(sent, matches, strict=True)
            for rank, match in enumerate(of_post, 1)
        ]

    @router.post("/match", responses=REFUSALS)
    async def match(sent: Sent) -> list[Matched]:
        """Find up to five fact-checks for one post, the best first."""
        return await matched([sent])

    @router.post("/match/batch", responses=REFUSALS)
    async def match_several(batch: Batch) -> list[Matched]:
        """Find the fact-checks for several posts, in order."""
        return await matched(_posts_in(batch))

    return router, batcher
