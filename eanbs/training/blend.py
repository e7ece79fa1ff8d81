"""Fit the linear models, and the weights that blend them with the networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch import nn

from eanbs.curation.folds import post_weights
from eanbs.model.linear import NgramModel
from eanbs.preprocessing.ngrams import BUCKETS, ngram_ids
from eanbs.training.baselines import LINEAR_SAMPLE
from eanbs.training.dataset import Dataset
from eanbs.training.ridge import Ridge

FAMILIAR_PENALTY = 3.0
"""The ridge penalty for a familiar story."""
_EVENNESS = 20.0
"""The pull of a blend towards equal weights. Held-out posts are few, and the opinions much alike."""


@dataclass(frozen=True)
class NewStorySettings:
    """How a post of a new story is scored: by the networks, a ridge regression of its own, and the n-gram model.

    The defaults are the safe choice, which held-out stories must beat.
    """

    penalty: float = 10.0
    within_events: bool = False
    ngram_weight: float = 0.25


def fit_linear(training: Dataset, new_story: NewStorySettings) -> nn.ModuleList:
    """Fit the n-gram model, the ridge regression for a familiar story, and the one for a new story."""
    ridge = Ridge(training)
    return nn.ModuleList(
        [fit_ngrams(training), ridge.solve(FAMILIAR_PENALTY), ridge.solve(new_story.penalty, new_story.within_events)]
    )


def fit_ngrams(training: Dataset) -> NgramModel:
    model = NgramModel()
    posts = training.only("text").posts.head(LINEAR_SAMPLE)
    labels, weights = posts["label"].to_numpy(), post_weights(posts)
    if len(np.unique(labels)) < 2:
        return model
    present = sparse.vstack([_presence(part["cleaned"].to_list()) for part in posts.iter_slices(1024)], format="csr")
    frequency = np.bincount(present.indices, minlength=BUCKETS)
    if not len(known := np.flatnonzero(frequency >= 2)):
        return model
    present = present[:, known]
    real, fake = (1 + present.T @ (weights * (labels == label)) for label in (0, 1))
    # Inverse document frequency, raised for n-grams that lean to one label, as in naive Bayes.
    leaning = np.abs(np.log(fake / fake.sum() / (real / real.sum()))) ** 0.5
    importance = ((np.log((1 + len(posts)) / (1 + frequency[known])) + 1) * leaning).astype(np.float32)
    fitted = LogisticRegression(C=10, max_iter=1000).fit(normalize(present @ sparse.diags(importance)), labels, weights)
    model.importance[known] = torch.from_numpy(importance)
    model.coefficients[known] = torch.from_numpy(fitted.coef_[0]).float()
    return model


def _presence(texts: list[str]) -> Any:
    ids = ngram_ids(texts)
    rows, columns = np.nonzero(ids)
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, ids[rows, columns])), (len(texts), BUCKETS))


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
