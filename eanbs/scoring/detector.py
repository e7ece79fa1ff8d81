"""The Python interface to a bundle."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import pyarrow as pa

from eanbs.bundle import Manifest, model_id
from eanbs.copies.texts import claim_hashes
from eanbs.encoders.folder import EncoderFolder
from eanbs.errors import EanbsError
from eanbs.jobs.cluster import once_per_process
from eanbs.post import Case, ImageContent, Post, batched, case_of
from eanbs.preprocessing.ocr.picture_words import WordsProblem
from eanbs.runtime import Device, Precision, start_on
from eanbs.scoring.columns import ROW_SCHEMA
from eanbs.scoring.engine import WINDOW, Engine, Outcome, Sharing
from eanbs.scoring.explanation import most_influential_words
from eanbs.scoring.fit_check import FitCheck
from eanbs.sources.snapshot import Snapshot
from eanbs.verdicts import Reason, Thresholds, Verdict, expected_prevalence

log = logging.getLogger(__name__)

ImageLike = str | os.PathLike[str] | ImageContent
Images = ImageLike | Sequence[ImageLike] | None
Table = TypeVar("Table")
Status = Literal["ok", "no_image", "bad_image", "no_text", "unscorable"]


@dataclass(frozen=True, slots=True)
class Score:
    """The result for one post.

    Example:
        detector.predict("A shark on the motorway!").verdict == "fake"
    """

    p_fake: float | None
    """The probability of fake at the training prevalence, whatever `fake_share` is. None if `unscorable`."""
    verdict: Verdict
    """`fake`, `real`, or `review` where the model abstains."""
    status: Status
    """`ok`, or what the post lacks."""
    agreement: float | None
    """The cosine of the image and the text. It is None unless both of SigLIP 2's towers have run."""
    image_problem: str | None
    """Why a named image was not used."""
    model: str
    """The id of the bundle that gave this score."""
    familiar: bool | None
    """Whether the post is like the training posts. If not, its verdict is `review`. A bundle of format 1 gives None."""
    reason: Reason | None
    """Why the verdict is `review`."""
    words_problem: WordsProblem | None
    """Set if the picture seems to hold words of which OCR read none, or only some."""


@dataclass(eq=False)
class Detector:
    """Scores posts with a bundle. It can be pickled, and a copy refuses a bundle that has changed since.

    Its `repr` has every setting that affects a score, and so is part of a job's checkpoint key.

    Example:
        Detector.load("work/bundle").predict("A shark on the motorway!", "shark.jpg").p_fake
    """

    bundle: Path
    model: str
    asked_device: str
    asked_precision: str
    fake_share: float | None
    shares: Sharing = field(default="nothing", repr=False)
    with_pictures: bool = field(default=True, repr=False)

    def __post_init__(self) -> None:
        self._engine: Engine | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return once_per_process, (Detector, *astuple(self))

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str],
        device: str = "auto",
        precision: str = "auto",
        fake_share: float | None = None,
        *,
        lazy: bool = False,
    ) -> "Detector":
        """Load a bundle.

        Args:
            bundle: The bundle's folder.
            device: "cpu", "cuda", or "auto" for CUDA where it works.
            precision: "fp32", "fp16", "int8", or "auto" for the fastest that passed its checks.
            fake_share: The expected prevalence of fakes, by default 0.02. It moves the verdicts, not `p_fake`.
                A model that was trained without a sample of the feed gives `fake` only if it is stated.
            lazy: Load the graphs only on first use, as for a detector that other machines will run.
        """
        folder = Path(bundle).resolve()  # Once, so that a job keeps its release when the link to the current one moves.
        Manifest.load(folder).policy.thresholds(fake_share)  # Validate the bundle and the share before any work.
        device = "cpu" if (device, precision) == ("auto", "int8") else device
        detector = cls(folder, model_id(folder), device, precision, fake_share)
        if not lazy:
            detector.engine()
        return detector

    def sharing(self, shares: Sharing) -> "Detector":
        """Return a detector that keeps some of its results in the per-user cache, for later steps."""
        return self if shares == self.shares else replace(self, shares=shares)

    def only_for(self, posts: Snapshot) -> "Detector":
        """Return a detector that loads the encoders for pictures only if these posts have any."""
        return replace(self, with_pictures=bool(posts.survey.naming_images))

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.load(self.bundle)

    @cached_property
    def encoders(self) -> EncoderFolder:
        return EncoderFolder(self.bundle, self.manifest)

    @cached_property
    def thresholds(self) -> dict[Case, Thresholds]:
        return self.manifest.policy.thresholds(self.fake_share)

    @property
    def device(self) -> Device:
        return self.engine().device

    @property
    def precision(self) -> Precision:
        return self.engine().precision

    def engine(self) -> Engine:
        """Return the loaded graphs. The first call verifies the bundle and loads them."""
        with self._loading:
            if self._engine is None:
                self.manifest.verify(self.bundle)
                if model_id(self.bundle) != self.model:
                    raise EanbsError(f"{self.bundle} is not the bundle that this job started with. Run the job again.")
                start = partial(
                    Engine, self.encoders, self.manifest, self.asked_precision, self.shares, self.with_pictures
                )
                self._engine = start_on(self.asked_device, start)
            return self._engine

    def predict(self, text: str | None = None, image: Images = None) -> Score:
        """Score one post.

        Args:
            text: The post's text, if any.
            image: A path, a file's bytes or a Pillow image. Of a list, the first usable image counts.
        """
        return next(self.predict_many([(text, image)]))

    def predict_many(self, posts: Iterable[tuple[str | None, Images] | Mapping[str, Any]]) -> Iterator[Score]:
        """Score posts lazily and in order, holding only a few hundred at a time.

        Args:
            posts: Pairs of a text and an image, or dictionaries with the keys `text`, `image` or both.
        """
        if hasattr(posts, "columns"):
            raise EanbsError("predict_many takes pairs or dictionaries. For a table, use predict_table.")
        return self.score_posts(map(as_post, posts))

    def predict_table(
        self,
        table: Table,
        images: str | os.PathLike[str] | None = None,
        columns: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
    ) -> Table:
        """Score a table, and return one of the same kind with the columns of `eanbs score`.

        As in that command, all verdicts are withheld if more posts are flagged than the expected prevalence allows.

        Args:
            table: A pandas, Polars or Arrow table with a row for each post.
            images: The root of the image paths. Without it, they start at the current folder and may lead anywhere.
            columns: The table's column for each role, as in `{"text": "body"}`.
            keep: Input columns to copy to the result.
        """
        from eanbs.scoring.frames import PostFrame

        frame = PostFrame(table, images, columns, keep)
        scores = self.score_chunk(frame.posts())
        fit = FitCheck(expected_prevalence(self.fake_share), self.manifest.policy.verdict_precision)
        fit.add(scores)
        if problem := fit.problem():
            log.warning("%s", problem)
        return frame.with_scores(fit.settle(scores))

    def explain(self, text: str | None = None, image: Images = None) -> list[str]:
        """Return up to three words whose removal lowers a post's `p_fake` most, in the text's order.

        Args:
            text: The post's text.
            image: The post's image, as for `predict`. It is held fixed.
        """
        post = as_post((text, image))

        def p_fake(texts: list[str]) -> list[float | None]:
            return [score.p_fake for score in self.score_posts(replace(post, text=text) for text in texts)]

        return most_influential_words(post.text, p_fake) if "text" in self.manifest.modalities else []

    def score_posts(self, posts: Iterable[Post]) -> Iterator[Score]:
        """Score each post independently, without the table-level `FitCheck`.

        Args:
            posts: Parsed posts, which are consumed lazily.
        """
        return map(self._score, self.engine().run(posts))

    def score_chunk(self, posts: Iterable[Post], on_post: Callable[[], object] = lambda: None) -> pa.Table:
        """Score a part of a table, and return rows that have yet to pass the table's `FitCheck`.

        Args:
            posts: Parsed posts, which are consumed lazily.
            on_post: Called after each post, to show progress.
        """
        rows = []
        for outcomes in batched(self.engine().run(posts), WINDOW):
            claims = claim_hashes([outcome.text for outcome in outcomes], [outcome.picture for outcome in outcomes])
            for outcome, claim in zip(outcomes, claims, strict=True):
                rows.append(asdict(self._score(outcome)) | {"id": outcome.id, "claim": claim})
                on_post()
        return pa.Table.from_pylist(rows, ROW_SCHEMA.with_metadata({"ran": f"{self.device} at {self.precision}"}))

    def _score(self, outcome: Outcome) -> Score:
        problem = outcome.image_problem.value if outcome.image_problem else None
        case = case_of(bool(outcome.text), bool(outcome.picture), self.manifest.modalities)
        familiar = bool(case and outcome.outputs["familiar"]) if self.manifest.knows_familiarity else None
        if not case:
            return Score(
                None, "review", "unscorable", None, problem, self.model, familiar, "unscorable", outcome.words_problem
            )
        status: Status = "ok"
        if not outcome.text:
            status = "no_text"
        elif not outcome.picture:
            status = "bad_image" if outcome.image_problem else "no_image"
        p_fake, thresholds = outcome.outputs["p_fake"], self.thresholds[case]
        verdict = thresholds.verdict(p_fake)
        reason = self.manifest.policy.reason(case, p_fake, thresholds) if verdict == "review" else None
        if familiar is False:
            verdict, reason = "review", "unfamiliar"
        agreement = outcome.outputs.get("agreement") if status == "ok" and self.manifest.image_beside_text else None
        return Score(p_fake, verdict, status, agreement, problem, self.model, familiar, reason, outcome.words_problem)


def as_post(post: tuple[str | None, Images] | Mapping[str, Any]) -> Post:
    if isinstance(post, Mapping):
        if "text" not in post and "image" not in post:
            raise EanbsError(f"A post needs the key 'text' or 'image', and this one has: {', '.join(map(repr, post))}.")
        return Post(_text(post.get("text")), _images(post.get("image")))
    if isinstance(post, str | bytes) or len(post) != 2:
        raise EanbsError("A post must be a dictionary, or a pair such as (text, None).")
    text, image = post
    return Post(_text(text), _images(image))


def _absent(value: object) -> bool:
    """Tell whether a value is missing. A data frame marks an empty cell with NaN."""
    return value is None or (isinstance(value, float) and value != value) or (isinstance(value, str) and not value)


def _text(text: str | None) -> str:
    if not _absent(text) and not isinstance(text, str):
        raise EanbsError(f"A post's text must be a str or None, not {type(text).__name__}.")
    return text if isinstance(text, str) else ""


def _images(image: Images) -> tuple[ImageContent, ...]:
    if _absent(image):
        return ()
    if isinstance(image, str | os.PathLike):
        return (Path(image),)
    if isinstance(image, list | tuple):
        return tuple(content for each in image for content in _images(each))
    if not isinstance(image, ImageContent) and not hasattr(image, "read_bytes"):  # The latter is a remote file.
        raise EanbsError(f"An image must be a path, bytes, a Pillow image or None, not {type(image).__name__}.")
    return (cast(ImageContent, image),)
