"""The Python interface to a bundle."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from eanbs.bundle import Manifest
from eanbs.errors import EanbsError
from eanbs.scoring.engine import Engine, Outcome, Picture
from eanbs.scoring.runtime import Device, NoCuda, gpu_present

log = logging.getLogger(__name__)

ImageLike = str | os.PathLike[str] | Picture
Images = ImageLike | Sequence[ImageLike] | None
Status = Literal["ok", "no_image", "bad_image", "no_text", "unscorable"]
Verdict = Literal["fake", "real", "review"]

_WINDOW = 256
"""Posts that are sorted into batches together."""


@dataclass(frozen=True, slots=True)
class Score:
    p_fake: float | None
    verdict: Verdict
    status: Status
    image_problem: str | None
    """Why a named image was not used."""


class Detector:
    def __init__(self, folder: Path, manifest: Manifest, device: Device) -> None:
        self.manifest = manifest
        self.device = device
        self._engine = Engine(folder, manifest, device)

    @classmethod
    def load(cls, bundle: str | os.PathLike[str], device: str = "auto") -> "Detector":
        """`device` is `cpu`, `cuda`, or `auto` for CUDA where it works."""
        if device not in ("auto", "cpu", "cuda"):
            raise EanbsError(f"There is no device {device!r}. Choose from: auto, cpu, cuda.")
        folder = Path(bundle).resolve()
        manifest = Manifest.load(folder)
        manifest.verify(folder)
        if device == "cuda" or (device == "auto" and gpu_present()):
            try:
                return cls(folder, manifest, "cuda")
            except NoCuda as error:
                if device == "cuda":
                    raise
                log.warning("There is a GPU, but %s. Scoring on the CPU.", error.cause)
        return cls(folder, manifest, "cpu")

    def predict(self, text: str | None = None, image: Images = None) -> Score:
        """`image` is a path, a file's bytes or a Pillow image, or a list of them of which the first usable counts."""
        return next(self.predict_many([(text, image)]))

    def predict_many(self, posts: Iterable[tuple[str | None, Images]]) -> Iterator[Score]:
        """Score (text, image) pairs in order, holding only a few hundred at a time."""
        stream = iter(posts)
        while window := list(islice(stream, _WINDOW)):
            yield from map(self._score, self._engine.run([(_text(text), _pictures(image)) for text, image in window]))

    def _score(self, outcome: Outcome) -> Score:
        if not outcome.outputs:
            return Score(None, "review", "unscorable", outcome.image_problem)
        status: Status = "ok"
        if not outcome.has_text:
            status = "no_text"
        elif not outcome.has_image:
            status = "bad_image" if outcome.image_problem else "no_image"
        p_fake = outcome.outputs["p_fake"]
        trusted = status == "ok" or ("text" if outcome.has_text else "image") in self.manifest.trusted_alone
        return Score(
            p_fake, "review" if not trusted else "fake" if p_fake >= 0.5 else "real", status, outcome.image_problem
        )


def _absent(value: object) -> bool:
    """A data frame marks an empty cell with NaN."""
    return value is None or (isinstance(value, float) and value != value) or (isinstance(value, str) and not value)


def _text(text: str | None) -> str:
    if not _absent(text) and not isinstance(text, str):
        raise EanbsError(f"A post's text must be a str or None, not {type(text).__name__}.")
    return text if isinstance(text, str) else ""


def _pictures(image: Images) -> tuple[Picture, ...]:
    if _absent(image):
        return ()
    if isinstance(image, str | os.PathLike):
        return (Path(image),)
    if isinstance(image, list | tuple):
        return tuple(picture for each in image for picture in _pictures(each))
    if not isinstance(image, Picture):
        raise EanbsError(f"An image must be a path, bytes, a Pillow image or None, not {type(image).__name__}.")
    return (image,)
