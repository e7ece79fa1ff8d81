"""Learn from the marks where the bundle is wrong about this desk's stories, and rank the open claims again.

A ridge regression is fitted to the bundle's errors on the marked claims. It counts only as far as it predicts each
mark from the others. None of this changes a `p_fake` or a verdict.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eanbs.post import batched
from eanbs.preprocessing.ngrams import BUCKETS, ngram_ids

MAX_MARKS = 1000
"""The latest marks are learnt from. Older ones reach the model by retraining."""
_SKETCH = 2048
_PICTURE_WEIGHT = 0.5
_PENALTY = 1.0
_TRUSTS = np.arange(0, 12.5, 0.5)
_USUAL_TRUST, _TRUST_SPREAD = 4.0, 2.0
"""An error in probability is about a quarter of the same error in log odds, so full trust is 4."""

Vectors = NDArray[np.float32]


def priority(p_fake: Any, posts: Any, reach: Any) -> Any:
    """Rank a claim by its probability, which a hundred posts, or a thousand shares or views, double."""
    return p_fake * (1 + np.log10(posts + reach / 10) / 2)


@dataclass(frozen=True)
class Claims:
    """What is known of some claims' first items. A missing vector is all zeros."""

    cleaned: Sequence[str]
    text_vectors: Vectors
    picture_vectors: Vectors


class Space:
    """Turns claims into features. They are centred on the desk's own posts, since those all share their story."""

    def __init__(self, sample: Claims) -> None:
        self._centres = [_centre(sample.text_vectors), _centre(sample.picture_vectors)]
        counts = np.zeros(BUCKETS)
        for texts in batched(sample.cleaned[:2000], 256):
            counts += np.bincount(ngram_ids(texts).ravel(), minlength=BUCKETS)
        # The n-grams are folded into fewer columns with random signs, which keeps their cosines.
        signs = np.random.RandomState(0).choice([-1, 1], BUCKETS)
        self._weights = signs * (1 + np.log((1 + len(sample.cleaned[:2000])) / (1 + counts)))
        self._weights[0] = 0

    def features(self, claims: Claims) -> Vectors:
        text, picture = (
            _unit(vectors - centre) * vectors.any(1, keepdims=True)
            for vectors, centre in zip((claims.text_vectors, claims.picture_vectors), self._centres, strict=True)
        )
        sketches = np.zeros((len(claims.cleaned), _SKETCH), np.float32)
        for rows in batched(range(len(sketches)), 256):
            for row, ids in zip(rows, ngram_ids([claims.cleaned[row][:400] for row in rows]), strict=True):
                sketches[row] = np.bincount(ids % _SKETCH, self._weights[ids], _SKETCH)
        return np.hstack([text, _PICTURE_WEIGHT * picture, _unit(sketches)], dtype=np.float32)


def fit_correction(features: Vectors, labels: NDArray[Any], priors: NDArray[Any]) -> Vectors:
    """Return the weights by which a claim's features correct its log odds."""
    if len(labels) < 3:
        return np.zeros(features.shape[1], np.float32)
    errors = labels - priors
    # The added 1 lets a constant take up the difference between the marked claims' share of fakes and the model's.
    inverse = np.linalg.inv(features @ features.T + 1 + _PENALTY * np.eye(len(labels)))
    dual = inverse @ errors
    left_out = errors - dual / inverse.diagonal()
    return (_trust(left_out - left_out.mean(), labels, priors) * dual).astype(np.float32) @ features


def _trust(predictions: NDArray[Any], labels: NDArray[Any], priors: NDArray[Any]) -> float:
    """Weigh the corrections by how well each, made without its own mark, fits that mark."""
    offsets = np.linspace(-3, 3, 13)[:, None, None]
    logits = _logit(priors) + offsets + _TRUSTS[:, None] * predictions
    losses = (np.logaddexp(0, logits) - labels * logits).sum(2).min(0)
    return float(_TRUSTS[np.argmin(losses + ((_TRUSTS - _USUAL_TRUST) / _TRUST_SPREAD) ** 2 / 2)])


def corrected(priors: NDArray[Any], corrections: NDArray[Any]) -> NDArray[np.float64]:
    return 1 / (1 + np.exp(-_logit(priors) - corrections))


def _logit(probabilities: NDArray[Any]) -> NDArray[np.float64]:
    clipped = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.log(clipped / (1 - clipped))


def _centre(vectors: Vectors) -> Vectors:
    return vectors.sum(0) / (vectors.any(1).sum() + 1)


def _unit(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
