"""Deal posts onto cards, one for each claim."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.data.copies.search import PictureSearch, TextSearch
from eanbs.data.copies.texts import wording


@dataclass(eq=False)
class Version:
    """The posts that have this image file and, but for links and spacing, this text."""

    text: str
    image: str | None
    p_fake: float | None
    verdict: str
    agreement: float | None
    image_problem: str | None
    posts: list[tuple[str, str, str, str | None]] = field(default_factory=list)
    """The id, date and event of each, and its own text where that differs."""


Card = list[Version]
"""A post, and then its direct copies."""


def deal(
    versions: Sequence[Version], vectors: Mapping[str, NDArray[np.float32]], load: Callable[[str], Image.Image]
) -> list[Card]:
    """Ranked. The version that would rank highest alone leads the next card, so none sinks by joining a card."""
    ordered = sorted(versions, key=lambda each: (priority([each]), len(each.posts)), reverse=True)
    wording_of = {each: wording(each.text) for each in ordered}
    by_image, by_wording = defaultdict(list), defaultdict(list)
    for version in ordered:
        if version.image:
            by_image[version.image].append(version)
        if wording_of[version]:
            by_wording[wording_of[version]].append(version)
    images, wordings = list(by_image), list(by_wording)
    pictures = PictureSearch(np.array([vectors[key] for key in images]), lambda row: load(images[row]))
    texts = TextSearch(wordings)
    dealt: set[Version] = set()

    def picture_copies(image: str) -> list[str]:
        def undealt(row: int) -> bool:
            return images[row] != image and not dealt.issuperset(by_image[images[row]])

        return [image, *(images[row] for row in pictures.copies(vectors[image], lambda: load(image), undealt))]

    cards = []
    for lead in ordered:
        if lead not in dealt:
            copies = [each for row in texts.copies(wording_of[lead]) for each in by_wording[wordings[row]]]
            copies += [each for key in (picture_copies(lead.image) if lead.image else ()) for each in by_image[key]]
            others = [each for each in dict.fromkeys(copies) if each is not lead and each not in dealt]
            cards.append([lead, *sorted(others, key=lambda each: priority([each]), reverse=True)])
            dealt.update(cards[-1])
    return sorted(cards, key=priority, reverse=True)


def priority(card: Card) -> float:
    """The lead's probability, doubled by ten likely fakes on its card and trebled by a hundred."""
    likely_fakes = sum((each.p_fake or 0) * len(each.posts) for each in card)
    return (card[0].p_fake or 0) * (1 + math.log10(max(1, likely_fakes)))
