"""Fit the ridge regression, and learn a weight for each of its blocks of features (multiple kernel learning).

It is solved in the dual, as a Gaussian process with one kernel for each block. A block's weight is its prior variance
over the noise variance, so the weights also set the regularisation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.preprocessing import normalize

from eanbs.curation.folds import sample_weights
from eanbs.model.ridge import BUCKETS, Ridge, token_ngrams
from eanbs.post import Case
from eanbs.training.baselines import LINEAR_SAMPLE
from eanbs.training.dataset import Dataset, has
from eanbs.training.initial_state import moments_of

BlockWeights = Mapping[Case, Mapping[str, float]]
Array = NDArray[np.float32]

EXTRA_PENALTY = 2.0
"""Scales the penalty up for new events, since the marginal likelihood tunes it for in-distribution posts."""
_WEIGHT_SAMPLE = 1500
_WEIGHT_STEPS = 8
"""Stopping early keeps the weights finite where one block fits the labels exactly."""


@dataclass(frozen=True)
class _Linear:
    x: Any
    """A dense or a sparse matrix (posts, width)."""

    def take(self, rows: NDArray[np.intp]) -> Self:
        return self if len(rows) == self.x.shape[0] else type(self)(self.x[rows])

    def kernel(self) -> Array:
        products = self.x @ self.x.T
        return products.toarray() if sparse.issparse(products) else products

    def coefficients(self, dual: Array) -> Array:
        return self.x.T @ dual

    def predict(self, coefficients: Array) -> Array:
        return self.x @ coefficients


class _Quadratic(_Linear):
    def kernel(self) -> Array:
        return super().kernel() ** 2

    def coefficients(self, dual: Array) -> Array:
        return self.x.T @ (self.x * dual[:, None])

    def predict(self, coefficients: Array) -> Array:
        return np.einsum("ij,ij->i", self.x @ coefficients, self.x)


def learn_block_weights(training: Dataset, cases: Sequence[Case]) -> BlockWeights:
    """Maximise the marginal likelihood of the labels, on one post of each group, by MacKay's fixed-point updates."""
    weights = {}
    for case in cases:
        sample = _posts_for(training, case).where(pl.col("group").is_first_distinct()).head(_WEIGHT_SAMPLE)
        ridge, blocks = _unfitted(sample, [case])
        names = list(ridge.coefficients[case])
        targets = _targets(sample)
        kernels = np.stack([*(blocks[name].kernel() for name in names), np.eye(len(sample), dtype=np.float32)])
        variances = np.full(len(kernels), 0.25 / len(kernels), np.float32)
        for _ in range(_WEIGHT_STEPS):
            inverse = linalg.inv(np.tensordot(variances, kernels, 1), assume_a="pos")
            dual = inverse @ targets
            variances *= (kernels @ dual) @ dual / (np.tensordot(kernels, inverse) + 1e-9)
            variances[-1] = max(variances[-1], 1e-3)  # Floor the noise variance, so that the sum is invertible.
        weights[case] = dict(zip(names, (variances[:-1] / variances[-1]).tolist(), strict=True))
    return weights


def fit_ridge(training: Dataset, weights: BlockWeights) -> Ridge:
    """Fit the coefficients of each case that has block weights."""
    training = training.head(LINEAR_SAMPLE)
    ridge, blocks = _unfitted(training, list(weights))
    for case, own in weights.items():
        rows = np.flatnonzero(training.posts.select(_trains_on(case)).to_series().to_numpy())
        if len(rows):
            shown = {name: blocks[name].take(rows) for name in own}
            for name, values in _solve(shown, own, _posts_for(training, case)).items():
                ridge.coefficients[case][name][:] = torch.from_numpy(values)
    return ridge


def _trains_on(case: Case) -> pl.Expr:
    """Select a case's training posts. `both` also trains on posts with one modality, whose other blocks are zero."""
    return has("text") | has("image") if case == "both" else has(case)


def _posts_for(training: Dataset, case: Case) -> Dataset:
    return training.where(_trains_on(case))


def _targets(training: Dataset) -> Array:
    return (training.labels - np.average(training.labels, weights=sample_weights(training.posts))).astype(np.float32)


def _solve(blocks: Mapping[str, _Linear], weights: Mapping[str, float], training: Dataset) -> dict[str, Array]:
    """Solve the dual by conjugate gradients, without forming a kernel matrix, so that memory is linear in the posts."""
    noise = (EXTRA_PENALTY / sample_weights(training.posts)).astype(np.float32)

    def coefficients(dual: Array) -> dict[str, Array]:
        return {name: weights[name] * block.coefficients(dual) for name, block in blocks.items()}

    def multiply(dual: Array) -> Array:
        return noise * dual + sum(blocks[name].predict(values) for name, values in coefficients(dual).items())

    system = LinearOperator((len(noise), len(noise)), multiply, dtype=np.float32)
    dual, _ = cg(system, _targets(training), rtol=0.01, M=sparse.diags(1 / noise))
    return coefficients(dual)


@torch.no_grad()
def _unfitted(training: Dataset, cases: Sequence[Case]) -> tuple[Ridge, dict[str, _Linear]]:
    """Return a ridge with only its feature statistics and IDF fitted, and the posts' blocks of features."""
    training = training.without_regions()
    ridge = Ridge(list(training.features), cases)
    for feature in ridge.vectors.features:
        scale = ridge.vectors.scales[feature.name]
        scale.mean[:], scale.deviation[:] = moments_of(training, feature)  # type: ignore[operator]
    vectors, ngrams = [], []
    for inputs in training.batches(torch.device("cpu")):
        vectors.append(ridge.vectors(inputs))
        buckets, shares = token_ngrams(inputs)
        rows, columns = shares.nonzero(as_tuple=True)
        ngrams.append(
            sparse.csr_matrix((shares[rows, columns], (rows, buckets[rows, columns])), (len(shares), BUCKETS))
        )
    present = sparse.vstack(ngrams, format="csr")
    frequency = np.bincount(present.indices, minlength=BUCKETS)
    # The square root of the IDF keeps some weight on common tokens, such as punctuation.
    idf = (frequency >= 2) * np.sqrt(1 + np.log(len(training) / frequency.clip(1)))
    ridge.idf[:] = torch.from_numpy(idf)
    blocks = {name: _Linear(torch.cat([batch[name] for batch in vectors]).numpy()) for name in ridge.vectors.widths}
    blocks["quadratic"] = _Quadratic(blocks["text_vector"].x)
    blocks["ngrams"] = _Linear(normalize(present @ sparse.diags(ridge.idf.numpy())))
    return ridge, blocks
