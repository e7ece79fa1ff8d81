"""The Python interface to a bundle."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import pyarrow as pa

from eanbs.bundle import Manifest, model_id
from eanbs.encoders.folder import EncoderFolder
from eanbs.errors import EanbsError
from eanbs.jobs.pickling import PickledAsRecipe
from eanbs.post import ImageContent, Post, batched, case_of
from eanbs.preprocessing.ocr.picture_words import WordsProblem
from eanbs.runtime import start_on
from eanbs.scoring.columns import ROW_SCHEMA
from eanbs.scoring.engine import WINDOW, Engine, Outcome, Sharing
from eanbs.scoring.fit import FitCheck, claim_hashes
from eanbs.scoring.why import suspicious_words
from eanbs.verdicts import Reason, Verdict, expected_share

log = logging.getLogger(__name__)

ImageLike = str | os.PathLike[str] | ImageContent
Images = ImageLike | Sequence[ImageLike] | None
Table = TypeVar("Table")
Status = Literal["ok", "no_image", "bad_image", "no_text", "unscorable"]


@dataclass(frozen=True, slots=True)
class Score:
    p_fake: float | None
    verdict: Verdict
    status: Status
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


class Detector(PickledAsRecipe):
    """Scores posts with a bundle. It can be pickled, and a copy refuses a bundle that has changed since.

    Example:
        Detector.load("work/bundle").predict("A shark on the motorway!", "shark.jpg").p_fake
    """

    def __init__(self, folder: Path, manifest: Manifest, engine: Engine, fake_share: float | None) -> None:
        self.manifest, self.model, self._engine = manifest, model_id(folder), engine
        self.encoders, self.device, self.precision = engine.encoders, engine.encoders.device, engine.encoders.precision
        self.examiner = engine.examiner
        self.fake_share, self.thresholds = expected_share(fake_share), manifest.policy.thresholds(fake_share)
        self.stated_share = fake_share

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str],
        device: str = "auto",
        precision: str = "auto",
        fake_share: float | None = None,
        *,
        shares: Sharing = "nothing",
        with_pictures: bool = True,
    ) -> "Detector":
        """Load a bundle.

        Args:
            bundle: The bundle's folder.
            device: "cpu", "cuda", or "auto" for CUDA where it works.
            precision: "fp32", "fp16", "int8", or "auto" for the fastest that passed its checks.
            fake_share: The expected prevalence of fakes, by default 0.02. It moves the verdicts, not `p_fake`.
                A model that was trained without a sample of the feed gives `fake` only if it is stated.
            shares: What to keep in the per-user cache for later steps: "nothing", "words", "stills" or "features".
            with_pictures: If false, only what texts need is loaded, and a picture is an error.
        """
        folder = Path(bundle).resolve()
        manifest = Manifest.load(folder)
        manifest.verify(folder)
        stored = EncoderFolder(folder, manifest)
        device = "cpu" if (device, precision) == ("auto", "int8") else device
        engine = start_on(device, lambda each: Engine(stored, manifest, each, precision, shares, with_pictures))
        detector = cls(folder, manifest, engine, fake_share)
        detector._recipe = (
            load_unchanged,
            (folder, detector.model, device, precision, fake_share, shares, with_pictures),
        )
        return detector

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
        from eanbs.scoring.frames import Frame

        frame = Frame(table, images, columns, keep)
        scores = pa.Table.from_pylist(list(self.score_rows(frame.posts())), ROW_SCHEMA)
        fit = FitCheck(self.fake_share, self.manifest.policy.verdict_precision)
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
            return [score.p_fake for score in self.score_posts(replace(post, text=each) for each in texts)]

        return suspicious_words(post.text, p_fake) if "text" in self.manifest.modalities else []

    def score_posts(self, posts: Iterable[Post]) -> Iterator[Score]:
        """Score each post independently, without the table-level `FitCheck`.

        Args:
            posts: Parsed posts, which are consumed lazily.
        """
        return map(self._score, self._engine.run(posts))

    def score_rows(self, posts: Iterable[Post]) -> Iterator[dict[str, Any]]:
        """Yield each post's `Score` as a dictionary, with the near-duplicate hashes for a `FitCheck` as `claim`.

        Args:
            posts: A table's parsed posts, which are consumed lazily.
        """
        for outcomes in batched(self._engine.run(posts), WINDOW):
            claims = claim_hashes([each.text for each in outcomes], [each.picture for each in outcomes])
            for outcome, claim in zip(outcomes, claims, strict=True):
                yield asdict(self._score(outcome)) | {"claim": claim}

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


def load_unchanged(
    bundle: Path,
    model: str,
    device: str,
    precision: str,
    fake_share: float | None,
    shares: Sharing,
    with_pictures: bool,
) -> Detector:
    """Load a bundle for one part of a job, unless it is no longer the `model` that the job started with."""
    detector = Detector.load(bundle, device, precision, fake_share, shares=shares, with_pictures=with_pictures)
    if detector.model != model:
        raise EanbsError(f"{bundle} is not the bundle that this job started with. Run the job again.")
    return detector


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
