"""Explain a score by occlusion: find the words that raise it most."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from eanbs.preprocessing.text.words import Span, written_words

SHOWN = 3
_MAX_WORDS = 40
_MIN_EFFECT = 0.01


def without(text: str, spans: Sequence[Span]) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text


def most_influential_words(text: str, p_fake: Callable[[list[str]], list[float | None]]) -> list[str]:
    """Find the few words whose removal lowers `p_fake` most, and return them in the text's order."""
    spans = list(islice(written_words(text), _MAX_WORDS))
    scores = np.array(p_fake([text, *(without(text, [span]) for span in spans)]), float)
    effects = np.nan_to_num(scores[0] - scores[1:])
    chosen = sorted(spans[at] for at in np.argsort(-effects)[:SHOWN] if effects[at] >= _MIN_EFFECT)
    return [text[start:end] for start, end in chosen]
