"""A raw post, as it travels from a table, a request or a Python call to the model."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from PIL import Image

Modality = Literal["text", "image"]
MODALITIES: tuple[Modality, ...] = ("text", "image")

Case = Literal["both", "text", "image"]
"""The modalities of a post that the model can use."""
CASES: tuple[Case, ...] = ("both", "text", "image")

T = TypeVar("T")
Opened = TypeVar("Opened")


class ImageProblem(Enum):
    """Why an image that a post names cannot be used. The values are those of the column `image_problem`."""

    MISSING = "missing"
    OUTSIDE_ROOT = "outside_root"
    URL = "url"
    UNREADABLE = "unreadable"
    UNSUPPORTED = "unsupported"
    TOO_LARGE = "too_large"
    TINY = "tiny"
    BLANK = "blank"
    BLURRED = "blurred"
    PLACEHOLDER = "placeholder"


class UnusableImage(Exception):
    def __init__(self, problem: ImageProblem) -> None:
        super().__init__(problem.value)
        self.problem = problem


@dataclass(frozen=True, slots=True)
class SpooledImage:
    """An image that was embedded in a table, spooled to a job's temporary file to save memory."""

    key: str
    size: int
    descriptor: int = field(compare=False, repr=False)
    offset: int = field(compare=False, repr=False)

    def read_bytes(self) -> bytes:
        return os.pread(self.descriptor, self.size, self.offset)

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        """Pickle as the image's bytes, since another machine cannot read the spool file."""
        return bytes, (self.read_bytes(),)


StoredImage = Path | bytes | SpooledImage
"""An image as a local or remote file, or as that file's bytes."""
ImageFile = StoredImage | ImageProblem
"""What a table's cell resolves to: an image, or the reason why there is none."""
ImageContent = StoredImage | Image.Image


@dataclass(frozen=True, slots=True)
class Post:
    text: str = ""
    images: tuple[ImageContent | ImageProblem, ...] = ()
    """The model reads the first of these that is usable."""
    id: str = ""
    """Passed through to the scores. It never reaches a model."""


def case_of(has_text: bool, has_image: bool, modalities: Collection[Modality] = MODALITIES) -> Case | None:
    """Return which of a post's modalities a model trained on `modalities` can use, or None."""
    reads_text = has_text and "text" in modalities
    reads_image = has_image and "image" in modalities
    if reads_text and reads_image:
        return "both"
    return "text" if reads_text else "image" if reads_image else None


def first_usable(images: Iterable[T | ImageProblem], open_image: Callable[[T], Opened]) -> Opened | ImageProblem | None:
    """Open a post's images in turn, and return the first for which `open_image` raises no `UnusableImage`.

    If none is usable, the result is the problem of the first. If the post has no image, it is None.
    """
    problems = []
    for image in images:
        if isinstance(image, ImageProblem):
            problems.append(image)
            continue
        try:
            return open_image(image)
        except UnusableImage as error:
            problems.append(error.problem)
    return problems[0] if problems else None


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items, and a shorter last one, as `itertools.batched` does from Python 3.12 on."""
    stream = iter(items)
    while batch := list(islice(stream, size)):
        yield batch


def prefetch_one(items: Iterable[T]) -> Iterator[T]:
    """Prefetch one item: yield each only after producing the next, so that any work which that starts runs ahead."""
    waiting: list[T] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting
