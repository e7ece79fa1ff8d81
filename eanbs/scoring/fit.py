"""Check without labels that a model's verdicts fit the feed that it scores.

Where a share s of the posts is fake, a verdict with the precision p can go to at most s / p of them. Claims are counted
and not posts, since one fake may be posted a million times.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
import xxhash

from eanbs.copies.texts import bare_words, signatures, wording
from eanbs.errors import Option

_BY_CHANCE = 0.01
_MAX_MARKS = 500_000
"""Past this many, the claims are forgotten, and one that goes on spreading counts once more."""


def marks_of(texts: Sequence[str], pictures: Sequence[str | None]) -> list[bytes]:
    """Give each post the numbers by which its claim is known. It repeats a claim if earlier posts had two of these.

    They are the bands of its text's signature, and twice the hash of its picture's file or of a text too short to sign.
    """
    wordings = list(map(wording, texts))
    signed = iter(signatures(list(filter(None, wordings))))
    marks = []
    for text, words, picture in zip(texts, wordings, pictures, strict=True):
        whole = picture or ("" if words else bare_words(text) or text)
        marks.append(
            (next(signed).tobytes() if words else b"") + (2 * xxhash.xxh3_64_digest(whole.encode()) if whole else b"")
        )
    return marks


class FitCheck:
    def __init__(self, share: float, precision: float, recent: int | None = None) -> None:
        """With `recent`, only that many of the latest claims count."""
        self._share, self._precision, self._recent = share, precision, recent
        self._known: set[int] = set()
        self._latest: deque[bool] = deque()
        self.claims = self.flagged = 0

    def add(self, marks: bytes, is_flagged: bool) -> None:
        own = np.frombuffer(marks, np.uint64).tolist()
        is_repeat = sum(mark in self._known for mark in own) >= 2
        if len(self._known) > _MAX_MARKS:
            self._known.clear()
        self._known.update(own)
        if is_repeat or not own:
            return
        self.claims, self.flagged = self.claims + 1, self.flagged + is_flagged
        if self._recent:
            self._latest.append(is_flagged)
            if self.claims > self._recent:
                self.claims, self.flagged = self.claims - 1, self.flagged - self._latest.popleft()

    def problem(self) -> str | None:
        """Say why the verdicts must be withheld, if they must."""
        limit = self._share / self._precision
        if self.flagged <= limit * self.claims or _chance_of_at_least(self.flagged, self.claims, limit) > _BY_CHANCE:
            return None
        return (
            f"The model does not fit these posts, so its verdicts are withheld. It would call {self.flagged:,} of "
            f"{self.claims:,} distinct posts fake, and at most {limit:.1%} can rightly be where {self._share:.1%} of "
            "the posts are fake. Train with a sample of the feed (eanbs init --feed). If fakes are more common than "
            f"that, state their share with {Option('fake-share')}."
        )


def _chance_of_at_least(count: int, trials: int, rate: float) -> float:
    """Bound a binomial tail above its mean. Each further term is smaller by at least the ratio of the first two."""
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    first = math.exp(ways + count * math.log(rate) + (trials - count) * math.log1p(-rate))
    return first / (1 - (trials - count) / (count + 1) * rate / (1 - rate))
