"""Fit the out-of-distribution detector: k-means centroids, and the cosine below which a post is unfamiliar."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from eanbs.model.familiarity import MAX_CENTRES, Familiarity
from eanbs.model.features import Feature
from eanbs.post import Modality
from eanbs.training.dataset import Dataset, has, row_column

KEPT_SHARE = 0.8
"""The share of held-out posts that count as familiar. A lower cut would let more of a new event through."""
MIN_GROUPS_PER_CENTRE = 10
"""The minimum number of groups per centroid, so that a bundle reveals no single post."""
_GROUPS_PER_CENTRE = 32
_MAX_GROUPS = 16_384


def fit_familiarity(training: Dataset, modalities: Sequence[Modality]) -> Familiarity:
    """Cluster the labelled posts with k-means. The feed is left out, since it is unlabelled."""
    familiarity = Familiarity(list(training.features), modalities)
    for modality, feature in familiarity.features.items():
        vectors = _one_vector_for_each_group(training.labelled(), feature)
        if len(vectors) >= MIN_GROUPS_PER_CENTRE:
            count = np.clip(len(vectors) // _GROUPS_PER_CENTRE, 1, MAX_CENTRES)
            clusters = KMeans(count, n_init=1, random_state=0).fit_predict(vectors)
            large = np.flatnonzero(np.bincount(clusters) >= MIN_GROUPS_PER_CENTRE)
            centres = normalize([vectors[clusters == cluster].mean(0) for cluster in large])
            familiarity.centres[modality][: len(centres)] = torch.from_numpy(centres)
    return familiarity


def familiarity_threshold(table: pl.DataFrame, modality: Modality) -> float:
    """Return the familiarity threshold, a quantile of the out-of-fold cosines. Without centroids it is unreachable."""
    posts = table.filter(pl.col(f"{modality}_cosine") > 0, has(modality), ~pl.col("is_feed"))
    cosines = posts.unique("group", keep="first", maintain_order=True)[f"{modality}_cosine"]
    return cosines.quantile(1 - KEPT_SHARE) or 2.0


def _one_vector_for_each_group(training: Dataset, feature: Feature) -> NDArray[np.float32]:  # → unit (groups, width)
    """Return one embedding per near-duplicate group, so that a viral post cannot form a centroid by itself."""
    posts = training.posts.filter(has(feature.modality))
    for column in ("group", "wording", row_column(feature.modality)):
        posts = posts.unique(column, keep="first", maintain_order=True)
    vectors = [np.empty((0, feature.width), np.float32)]
    for part in posts.head(_MAX_GROUPS).iter_slices(256):
        stored = training.features[feature][part[row_column(feature.modality)].to_numpy()]
        vectors.append(normalize(feature.as_vectors(torch.from_numpy(stored)).numpy()))
    return np.concatenate(vectors)
