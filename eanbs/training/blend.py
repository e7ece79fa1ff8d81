"""Fit the linear models, and the weights that blend them with the networks."""

from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch import nn

from eanbs.model.linear import NgramModel, VectorModel
from eanbs.post import CASES
from eanbs.preprocessing.ngrams import BUCKETS, ngram_ids
from eanbs.training.dataset import LINEAR_SAMPLE, Dataset
from eanbs.training.initial_state import moments_of

_RIDGE = 3.0
_LOGITS_PER_UNIT = 6.0
"""Brings a regression on labels of 0 and 1 to about the scale of a logit."""
_EVENNESS = 20.0
"""The pull of a blend towards equal weights. Held-out posts are few, and the opinions much alike."""


def post_weights(posts: pl.DataFrame) -> NDArray[np.float64]:
    """Weigh the posts so that a group of n copies counts as √n posts."""
    return posts.select(pl.len().over("group") ** -0.5).to_series().to_numpy()


def fit_linear(training: Dataset) -> nn.ModuleList:
    ngrams, vectors = NgramModel(), VectorModel(list(training.features))
    _fit_ngrams(ngrams, training.only("text").posts.head(LINEAR_SAMPLE))
    _fit_vectors(vectors, training)
    return nn.ModuleList([ngrams, vectors])


def _fit_ngrams(model: NgramModel, posts: pl.DataFrame) -> None:
    labels, weights = posts["label"].to_numpy(), post_weights(posts)
    if len(np.unique(labels)) < 2:
        return
    present = sparse.vstack([_presence(part["cleaned"].to_list()) for part in posts.iter_slices(1024)], format="csr")
    frequency = np.bincount(present.indices, minlength=BUCKETS)
    if not len(known := np.flatnonzero(frequency >= 2)):
        return
    present = present[:, known]
    real, fake = (1 + present.T @ (weights * (labels == label)) for label in (0, 1))
    # Inverse document frequency, raised for n-grams that lean to one label, as in naive Bayes.
    leaning = np.abs(np.log(fake / fake.sum() / (real / real.sum()))) ** 0.5
    importance = ((np.log((1 + len(posts)) / (1 + frequency[known])) + 1) * leaning).astype(np.float32)
    fitted = LogisticRegression(C=10, max_iter=1000).fit(normalize(present @ sparse.diags(importance)), labels, weights)
    model.importance[known] = torch.from_numpy(importance)
    model.coefficients[known] = torch.from_numpy(fitted.coef_[0]).float()


def _presence(texts: list[str]) -> Any:
    ids = ngram_ids(texts)
    rows, columns = np.nonzero(ids)
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, ids[rows, columns])), (len(texts), BUCKETS))


@torch.no_grad()
def _fit_vectors(model: VectorModel, training: Dataset) -> None:
    """Solve the ridge regression from sums over batches, so that the posts need not fit in memory."""
    training = training.with_features([feature.name for feature in model.features])
    modalities = []
    for feature in model.features:
        scale = model.scales[feature.name]
        scale.mean[:], scale.deviation[:] = moments_of(training, feature)  # type: ignore[operator]
        modalities += [feature.modality] * feature.width
    weights = torch.tensor(post_weights(training.posts), dtype=torch.float32)
    labels = torch.tensor(training.labels, dtype=torch.float32)
    targets = (labels - weights @ labels / weights.sum()) * _LOGITS_PER_UNIT
    gram, moment = _RIDGE * torch.eye(len(modalities)), torch.zeros(len(modalities))
    for rows in torch.arange(len(training)).split(256):
        vectors = model.vectors(training.inputs(rows.numpy(), torch.device("cpu")))
        gram.addmm_(vectors.T * weights[rows], vectors)
        moment += (weights * targets)[rows] @ vectors
    for number, case in enumerate(CASES):
        used = torch.tensor([case in (modality, "both") for modality in modalities])
        model.coefficients[number, used] = torch.linalg.solve(gram[used][:, used], moment[used])


def fit_blend(opinions: NDArray[np.floating], posts: pl.DataFrame) -> NDArray[np.float64]:
    """Fit a weight to each model's held-out opinions (posts, models), and return these weights and then the bias.

    No weight may be negative: a model that is wrong on held-out posts is unlucky, not a guide to the opposite.
    """
    labels, weights = posts["label"].to_numpy(), post_weights(posts)
    design = np.column_stack([opinions, np.ones(len(labels))])

    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = design @ values
        uneven = np.append(values[:-1] - values[:-1].mean(), 0)
        total = (
            weights @ (np.logaddexp(0, logits) - labels * logits) + (_EVENNESS * uneven @ uneven + values @ values) / 2
        )
        return total, design.T @ (weights * (special.expit(logits) - labels)) + _EVENNESS * uneven + values

    # The floor keeps a ranking where held-out posts support none.
    bounds = [*[(0.01, None)] * opinions.shape[1], (None, None)]
    return optimize.minimize(loss, np.full(design.shape[1], 0.3), jac=True, bounds=bounds).x
