"""Hybrid retrieval of a post's candidate fact-checks, with character n-gram, word and embedding features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from eanbs.fact_checks.ngrams import BITS, FIRST_WORD, Ngrams
from eanbs.fact_checks.store import IN_CLAIM, IN_TITLE, CheckFeatures, Segment, Store

_BY_GRAMS = ("cosine_of_claim", "window_of_claim", "cosine", "window", "share_of_claim", "share_of_title", "shared")
MEASURES = (
    *(f"{kind}_{name}" for kind in ("letters", "words") for name in _BY_GRAMS),
    *("rarest_word", "length_of_claim", "length_of_rest"),
    *("meaning_of_claim", "meaning_of_article", "higher_meaning"),
)
WINDOW = 300
"""Sliding window in characters, since a claim may be anywhere in a long post."""
_CANDIDATES = 30
"""Candidates from the inverted index, and as many again from the embeddings."""
_MAX_POSTINGS = 200_000
"""The most postings that are read for one post. Its rarest n-grams are looked up first."""
_LEAST_SIZE = 1000
"""For IDF, a smaller index counts as a sample of one this large, so its repeated n-grams count as more common."""


@dataclass(frozen=True)
class Candidates:
    numbers: NDArray[np.int64]
    measures: NDArray[np.float64]
    """Shape (candidates, len(MEASURES))."""


@dataclass(frozen=True)
class _Post:
    grams: NDArray[np.int64]
    """Distinct and sorted."""
    weights: NDArray[np.float32]
    windows: NDArray[np.float32]
    """Shape (windows, grams), binary. The first row is the whole post, with sublinear term frequencies."""


class Search:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.versions: dict[int, str] = {}
        self._segments: dict[int, Segment] = {}
        self.catch_up()

    def catch_up(self) -> None:
        """Load the segments that have changed since the last time."""
        if (versions := self.store.versions()) == self.versions and versions:
            return
        self._segments = {at: each for at, each in self._segments.items() if versions.get(at) == self.versions[at]}
        for number in versions.keys() - self._segments.keys():
            if segment := self.store.segment(number):
                self._segments[number] = replace(segment, vectors=segment.vectors.astype(np.float32))
        self.versions, self._counts = versions, np.zeros(2**BITS, np.int32)
        for segment in self._segments.values():
            self._counts[segment.grams] += segment.counts
        self._size = sum(len(segment.numbers) for segment in self._segments.values())

    def candidates(self, texts: Sequence[str], vectors: NDArray[np.float32]) -> list[Candidates]:
        """Retrieve the candidates for some `readable` texts, given their unit embeddings."""
        if not (segments := [self._segments[number] for number in sorted(self._segments)]):
            return [Candidates(np.empty(0, np.int64), np.empty((0, len(MEASURES))))] * len(texts)
        numbers = np.concatenate([segment.numbers for segment in segments])
        cosines = np.hstack([vectors @ segment.vectors.T for segment in segments])
        found = []
        for text, vector, own in zip(texts, vectors, cosines, strict=True):
            post = self._post(text)
            rows = np.union1d(_highest(self._by_grams(post, segments)), _highest(own))
            features = self.store.features(numbers[rows].tolist())
            found.append(
                Candidates(np.array(list(features), np.int64), self._measure(post, vector, [*features.values()]))
            )
        return found

    def _weights(self, grams: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return each n-gram's squared IDF, scaled to 1 for an n-gram that only one fact-check has."""
        size = max(self._size, _LEAST_SIZE)
        counts = 1 + np.maximum(self._counts[grams] - 1, 0) * (size / max(self._size, 1)) ** 0.5
        return np.square(np.log((size + 1) / (counts + 0.5)).clip(0.05) / np.log((size + 1) / 1.5)).astype(np.float32)

    def _post(self, text: str) -> _Post:
        own = Ngrams.of(text)
        grams, columns, repeats = np.unique(own.hashes, return_inverse=True, return_counts=True)
        halves = own.places // (WINDOW // 2)
        windows = np.zeros((3 + halves.max(initial=0), len(grams)), np.float32)
        windows[0], windows[1 + halves, columns], windows[2 + halves, columns] = 1 + np.log(repeats), 1, 1
        # The first and the last window are halves, which their neighbours cover.
        return _Post(grams.astype(np.int64), self._weights(grams), np.delete(windows, [1, -1], axis=0))

    def _by_grams(self, post: _Post, segments: Sequence[Segment]) -> NDArray[np.float64]:
        """Score all fact-checks approximately, by the IDF of the n-grams that they share with a post."""
        counts = self._counts[post.grams]
        rarest = np.argsort(counts, kind="stable")
        used = np.sort(rarest[(counts[rarest].cumsum() <= _MAX_POSTINGS) & (counts[rarest] > 0)])
        grams, weights, scores = post.grams[used].astype(np.uint32), post.weights[used], []
        for segment in segments:
            if not len(segment.grams):
                scores.append(np.zeros(len(segment.sizes)))
                continue
            at = np.searchsorted(segment.grams, grams).clip(max=len(segment.grams) - 1)
            lengths = (segment.starts[at + 1] - segment.starts[at]) * (segment.grams[at] == grams)
            places = np.repeat(segment.starts[at] - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
            shared = np.bincount(segment.rows[places], np.repeat(weights, lengths), len(segment.sizes))
            scores.append(shared / np.sqrt(segment.sizes + 20))
        return np.concatenate(scores)

    def _measure(
        self, post: _Post, vector: NDArray[np.float32], checks: Sequence[CheckFeatures]
    ) -> NDArray[np.float64]:
        if not checks:
            return np.empty((0, len(MEASURES)))
        stored = np.concatenate([check.grams for check in checks])
        owners = np.repeat(np.arange(len(checks)), [len(check.grams) for check in checks])
        grams = stored % 2**BITS
        weights = self._weights(grams)
        columns = np.searchsorted(post.grams, grams)
        is_shared = np.append(post.grams, -1)[columns] == grams
        in_claim, in_title = stored & IN_CLAIM > 0, stored & IN_TITLE > 0

        def total(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
            return np.bincount(owners[chosen], weights[chosen], len(checks)).astype(np.float64)

        def cosines(chosen: NDArray[np.bool_], of_post: NDArray[np.bool_]) -> list[NDArray[np.float64]]:
            """Return the cosines with the whole post and with its best window."""
            shared, both = np.zeros((len(checks), len(post.grams)), np.float32), chosen & is_shared
            shared[owners[both], columns[both]] = weights[both]
            each = (
                shared
                @ post.windows.T
                / np.sqrt(np.outer(total(chosen), post.windows**2 @ (post.weights * of_post)) + 1)
            )
            return [each[:, 0], each.max(1)]

        measures = []
        for kind, of_post in (
            (grams < FIRST_WORD, post.grams < FIRST_WORD),
            (grams >= FIRST_WORD, post.grams >= FIRST_WORD),
        ):
            claim, title = (
                total(kind & part & is_shared) / (total(kind & part) + 0.5) for part in (in_claim, in_title)
            )
            measures += [*cosines(kind & in_claim, of_post), *cosines(kind, of_post)]
            measures += [claim, np.where(total(in_title) > 0, title, claim), np.log1p(total(kind & is_shared))]
        rarest, shared_words = np.zeros(len(checks)), is_shared & (grams >= FIRST_WORD)
        np.maximum.at(rarest, owners[shared_words], weights[shared_words])
        lengths = [np.log1p(total(in_claim)), np.log1p(total(~in_claim))]
        meanings = np.stack([check.vectors for check in checks]).astype(np.float32) @ vector
        return np.column_stack([*measures, rarest, *lengths, meanings, meanings.max(1)])


def _highest(values: NDArray[np.floating]) -> NDArray[np.int64]:
    return np.argpartition(-values, min(_CANDIDATES, len(values)) - 1)[:_CANDIDATES]
