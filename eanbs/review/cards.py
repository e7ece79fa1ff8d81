"""Group posts into cards, one for each claim."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.copies.search import PictureSearch, TextSearch, positions_by_value
from eanbs.copies.texts import wording


@dataclass(eq=False)
class Content:
    """A text and an image file, with the posts that carry them. These posts may differ in their links and spacing."""

    text: str
    image: str | None
    p_fake: float | None
    verdict: str
    agreement: float | None
    image_problem: str | None
    familiar: bool | None
    posts: list[tuple[str, str, str, str | None]] = field(default_factory=list)
    """The id, date and event of each, and its own text where that differs."""


Card = list[Content]
"""A post, and then its direct copies."""


def group_into_cards(
    contents: Sequence[Content],
    embeddings: Mapping[str, NDArray[np.float32]],
    load: Callable[[str], bytes | Image.Image],
) -> list[Card]:
    """Make ranked cards. The content that would rank highest alone leads the next card, so that none sinks."""
    ranked = sorted(contents, key=lambda content: (priority([content]), len(content.posts)), reverse=True)
    wordings = [wording(content.text) for content in ranked]
    with_wording = positions_by_value(wordings)
    with_image = positions_by_value(content.image for content in ranked)
    distinct_wordings, images = list(with_wording), list(with_image)
    text_search = TextSearch(distinct_wordings)
    picture_search = PictureSearch(np.array([embeddings[key] for key in images]), lambda row: load(images[row]))
    on_a_card: set[int] = set()

    def text_copies(lead: int) -> list[int]:
        return [each for row in text_search.copies(wordings[lead]) for each in with_wording[distinct_wordings[row]]]

    def picture_copies(lead: int) -> list[int]:
        if not (image := ranked[lead].image):
            return []

        def is_worth_comparing(row: int) -> bool:
            return images[row] != image and not on_a_card.issuperset(with_image[images[row]])

        rows = picture_search.copies(embeddings[image], lambda: load(image), is_worth_comparing)
        return [each for key in (image, *(images[row] for row in rows)) for each in with_image[key]]

    cards = []
    for lead, content in enumerate(ranked):
        if lead in on_a_card:
            continue
        on_a_card.add(lead)
        found = [each for each in dict.fromkeys(text_copies(lead) + picture_copies(lead)) if each not in on_a_card]
        on_a_card.update(found)
        copies = sorted((ranked[each] for each in found), key=lambda copy: priority([copy]), reverse=True)
        cards.append([content, *copies])
    return sorted(cards, key=priority, reverse=True)


def priority(card: Card) -> float:
    """Rank a card by its lead's probability, which ten likely fakes on the card double and a hundred treble."""
    likely_fakes = sum((each.p_fake or 0) * len(each.posts) for each in card)
    return (card[0].p_fake or 0) * (1 + math.log10(max(1, likely_fakes)))
