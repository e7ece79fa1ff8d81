"""Find the fact-checks that a post may be about, and measure each by its words and by its meaning."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import bm25s
import numpy as np
from numpy.typing import NDArray

from eanbs.fact_checks.index import Vectors
from eanbs.fact_checks.reading import FactCheck
from eanbs.fact_checks.words import readable, stems

MEASURES = (
    "bm25",
    "share_of_best_bm25",
    "cosine_of_claim",
    "cosine_of_article",
    "higher_cosine",
    "share_of_claim",
    "share_of_title",
    "share_of_post",
    "shared_pairs",
    "shared_letters",
    "rarest_shared",
    "length",
)
_CANDIDATES = 20
"""This many come from the words, and as many from the meaning."""


@dataclass(frozen=True)
class Candidates:
    rows: NDArray[np.int64]
    measures: NDArray[np.float64]
    """It has a row for each candidate, and a column for each of `MEASURES`."""


@dataclass(frozen=True)
class _Words:
    all: set[str]
    pairs: set[tuple[str, str]]
    letters: set[str]
    """These runs of five letters also match where a hashtag or a picture has run words together."""

    @classmethod
    def of(cls, words: Sequence[str]) -> "_Words":
        joined = "".join(words)
        return cls(set(words), set(pairwise(words)), {joined[start : start + 5] for start in range(len(joined) - 4)})


class Search:
    def __init__(self, checks: Sequence[FactCheck], vectors: Vectors) -> None:
        self._vectors = vectors.astype(np.float32)
        self._parts = [[stems(readable(part)) for part in (each.claim, each.title, each.summary)] for each in checks]
        documents = [[word for part in parts for word in part] or [""] for parts in self._parts]
        self._bm25 = bm25s.BM25()
        self._bm25.index(documents, show_progress=False)
        self._frequencies = Counter(word for document in documents for word in set(document))
        self._highest_idf = math.log(1 + (len(checks) + 0.5) / 1.5)
        self._words = lru_cache(4096)(lambda row: _Words.of(documents[row]))

    def candidates(self, texts: Sequence[str], vectors: NDArray[np.float32]) -> list[Candidates]:
        """Search for some readable texts, given their unit vectors."""
        cosines = (vectors @ self._vectors.reshape(-1, vectors.shape[1]).T).reshape(len(texts), -1, 2)
        return [self._candidates(stems(text), own) for text, own in zip(texts, cosines, strict=True)]

    def _candidates(self, words: list[str], cosines: NDArray[np.float32]) -> Candidates:
        known = [word for word in dict.fromkeys(words) if word in self._frequencies]
        # In these units a word of one fact-check alone counts the same in an index of any size.
        bm25 = self._bm25.get_scores(known) / self._highest_idf if known else np.zeros(len(cosines))
        rows = np.union1d(_highest(bm25), _highest(cosines[:, 0] + cosines[:, 1]))
        post = _Words.of(words)
        by_words = np.array([self._compare_words(post, row) for row in rows.tolist()])
        bm25, cosines = bm25[rows], cosines[rows]
        return Candidates(rows, np.column_stack([bm25, bm25 / max(bm25.max(), 0.5), cosines, cosines.max(1), by_words]))

    def _compare_words(self, post: _Words, row: int) -> list[float]:
        check, (claim, title, _) = self._words(row), map(set, self._parts[row])
        shared = post.all & check.all
        return [
            *(
                self._weight(shared & whole) / (self._weight(whole) + 0.5)
                for whole in (claim, title or claim, post.all)
            ),
            math.log1p(len(post.pairs & check.pairs)),
            len(post.letters & check.letters) / math.sqrt((len(post.letters) + 1) * (len(check.letters) + 1)),
            max(map(self._rarity, shared), default=0),
            math.log1p(len(check.all)),
        ]

    def _weight(self, words: set[str]) -> float:
        return math.fsum(map(self._rarity, words))

    def _rarity(self, word: str) -> float:
        return math.log(1 + (len(self._parts) + 0.5) / (max(1, self._frequencies[word]) + 0.5)) / self._highest_idf


def _highest(values: NDArray[np.floating]) -> NDArray[np.int64]:
    return np.argpartition(-values, min(_CANDIDATES, len(values)) - 1)[:_CANDIDATES]
