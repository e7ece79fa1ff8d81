"""What moved the model: the words and image regions whose removal changes a post's score most."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageStat

from eanbs.post import Case
from eanbs.preprocessing.text import LINK, MAX_CHARACTERS, clean
from eanbs.scoring.detector import Detector

GRID = 4
SHOWN = 3
MAX_WORDS = 64

Span = tuple[int, int]

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Thai, Japanese and Chinese have no spaces, so two characters stand for a word.
_WORD = re.compile(rf"{LINK.pattern}|[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+", re.IGNORECASE)


@dataclass(frozen=True)
class Why:
    """An effect is the post's probability less its probability without that part."""

    pieces: list[tuple[str, float | None]]
    """The whole text in order, with an effect on each of the strongest words."""
    regions: list[tuple[int, int, float]]
    """The row, column and effect of the strongest cells of the grid."""
    alone: dict[Case, float | None]


def words_of(text: str) -> list[Span]:
    return list(islice((match.span() for match in _WORD.finditer(text[:MAX_CHARACTERS]) if clean(match[0])), MAX_WORDS))


def without(text: str, spans: Sequence[Span]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text


def explain(detector: Detector, text: str, image: Image.Image | None) -> Why:
    if image:  # Twice what an encoder sees. A camera's full size would be copied for every word and cell.
        image = image.reduce(max(1, min(image.size) // 448))

    def scores(posts: list[tuple[str, Image.Image | None]]) -> NDArray[np.float64]:
        return np.array([each.p_fake for each in detector.predict_many(posts)], float)

    (whole,) = scores([(text, image)])
    read = detector.manifest.modalities
    words = words_of(text) if "text" in read else []
    cells = list(product(range(GRID), range(GRID))) if image and "image" in read else []
    by_word = whole - scores([(without(text, [span]), image) for span in words])
    by_cell = whole - scores([(text, _covered(image, *cell)) for cell in cells] if image else [])

    pieces: list[tuple[str, float | None]] = []
    done = 0
    for at in sorted(_strongest(by_word)):
        start, end = words[at]
        pieces += [(text[done:start], None), (text[start:end], float(by_word[at]))]
        done = end
    # A model that never learnt from one modality alone gives a number for it, but not a meaningful one.
    halves: dict[Case, tuple[str, Image.Image | None]] = {"text": (text, None), "image": ("", image)}
    cases = [case for case in halves if words and cells and case in detector.manifest.policy.held_out]
    return Why(
        [*pieces, (text[done:], None)],
        [(*cells[at], float(by_cell[at])) for at in _strongest(by_cell)],
        {case: detector.predict(*halves[case]).p_fake for case in cases},
    )


def _strongest(effects: NDArray[np.float64]) -> list[int]:
    """Choose the few parts that pull hardest in one direction. Parts that pull against each other explain nothing."""
    effects = np.nan_to_num(effects)
    sides = ([at for at in np.argsort(-sign * effects)[:SHOWN].tolist() if sign * effects[at] > 0] for sign in (1, -1))
    return max(sides, key=lambda side: abs(effects[side].sum()))


def _covered(image: Image.Image, row: int, column: int) -> Image.Image:
    """Return a copy of the image in which one cell is filled with its mean colour."""
    width, height = image.size
    box = (column * width // GRID, row * height // GRID, (column + 1) * width // GRID, (row + 1) * height // GRID)
    covered = image.copy()
    if box[0] < box[2] and box[1] < box[3]:
        covered.paste(tuple(map(round, ImageStat.Stat(image.crop(box)).mean)), box)
    return covered
