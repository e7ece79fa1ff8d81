"""Rank a desk's claims by a ridge regression on the reviewers' marks.

The features are the three `SIGNALS` as normal scores, the text embedding, hashed n-grams and the picture embedding.
Before any mark, it predicts from the signals' mean. None of this changes a `p_fake` or a verdict.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eanbs.post import batched
from eanbs.preprocessing.text.ngrams import BUCKETS, ngram_ids

SIGNALS = ("score", "match", "older")
"""The model's `p_fake`, the best similarity to a fact-check, and whether a picture is older than its caption."""
MAX_MARKS = 1000
"""The number of latest marks to fit on, whatever their day. Older ones reach the model by retraining."""
_SKETCH = 2048
_PICTURE_WEIGHT = 0.5
# These three were tuned by replaying desks on English feeds, with `benchmarks.desk feeds`.
_PENALTY = 8.0
_SIGNAL_SCALE = 0.2
_PRIOR_WEIGHT = 0.2

Matrix = NDArray[np.float32]


def spread_bonus(posts: Any, reach: Any) -> Any:
    """Return what a claim's spread adds to its rank: half a standard deviation for 100 posts, or 1,000 shares."""
    return np.log10(posts + reach / 10) / 4


class NormalScores:
    """Rank-based inverse normal transform of each signal, against some reference claims."""

    def __init__(self, reference: NDArray[np.float64]) -> None:  # (claims, signals), NaN where one is missing
        self._sorted = [np.sort(column[~np.isnan(column)]) for column in reference.T]
        self.varies = np.array([len(each) > 0 and each[0] < each[-1] for each in self._sorted])

    def quantiles(self, signals: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each value's mid-rank, between 0 and 1. A missing value counts as the median."""
        ranks = [
            (known.searchsorted(column, "left") + known.searchsorted(column, "right") + 1) / (2 * len(known) + 2)
            for known, column in zip(self._sorted, signals.T, strict=True)
        ]
        return np.where(np.isnan(signals) | ~self.varies, 0.5, np.transpose(ranks))

    def __call__(self, signals: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.vectorize(NormalDist().inv_cdf, otypes=[float])(self.quantiles(signals))


@dataclass(frozen=True)
class ClaimInputs:
    """The inputs for some claims' first items. A missing embedding is all zeros."""

    signals: NDArray[np.float64]
    cleaned: Sequence[str]
    text_vectors: Matrix
    picture_vectors: Matrix


class RidgeRanker:
    """Builds the features and fits the regression. It standardises on the desk's own claims, which share a topic."""

    def __init__(self, sample: ClaimInputs, normal_scores: NormalScores) -> None:
        self.normal_scores = normal_scores
        self._moments = [_moments(sample.text_vectors), _moments(sample.picture_vectors)]
        counts = np.zeros(BUCKETS)
        for texts in batched(sample.cleaned[:2000], 256):
            counts += np.bincount(ngram_ids(texts).ravel(), minlength=BUCKETS)
        # Signed feature hashing folds the n-grams into fewer columns, and roughly preserves their cosines.
        signs = np.random.RandomState(0).choice([-1, 1], BUCKETS)
        self._signed_idf = signs * (1 + np.log((1 + len(sample.cleaned[:2000])) / (1 + counts)))
        self._signed_idf[0] = 0

    def features(self, claims: ClaimInputs) -> Matrix:
        """Return the feature matrix, with a row for each claim. The signals are its first columns."""
        text, picture = (
            _unit((vectors - mean) / deviation) * vectors.any(1, keepdims=True)
            for vectors, (mean, deviation) in zip(
                (claims.text_vectors, claims.picture_vectors), self._moments, strict=True
            )
        )
        sketches = np.zeros((len(claims.cleaned), _SKETCH), np.float32)
        for rows in batched(range(len(sketches)), 256):
            for row, ids in zip(rows, ngram_ids([claims.cleaned[row][:400] for row in rows]), strict=True):
                sketches[row] = np.bincount(ids % _SKETCH, self._signed_idf[ids], _SKETCH)
        signals = _SIGNAL_SCALE * self.normal_scores(claims.signals)
        return np.hstack([signals, text, _PICTURE_WEIGHT * picture, _unit(sketches)], dtype=np.float32)

    def fit(self, features: Matrix, labels: NDArray[Any]) -> Matrix:
        """Solve the ridge regression in its dual form, shrinking towards equal weights for the signals that vary."""
        prior, varies = np.zeros(features.shape[1], np.float32), self.normal_scores.varies
        prior[: len(SIGNALS)] = _PRIOR_WEIGHT * varies / max(varies.sum(), 1)
        # The constant 1 in the kernel acts as an intercept.
        kernel = features @ features.T + 1 + _PENALTY * np.eye(len(labels), dtype=np.float32)
        dual = np.linalg.solve(kernel, labels.astype(np.float32) - features @ prior)
        return np.asarray(prior + dual @ features, np.float32)


def _moments(vectors: Matrix) -> tuple[Matrix, Matrix]:
    """Return each column's mean and standard deviation. A row of zeros keeps both usable on a desk of one claim."""
    present = np.vstack([vectors[vectors.any(1)], np.zeros_like(vectors, shape=(1, vectors.shape[1]))])
    return present.mean(0), present.std(0) + 1e-6


def _unit(vectors: Matrix) -> Matrix:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
