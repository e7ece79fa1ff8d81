"""Find the centres of the training posts, and the cut below which a post is unfamiliar."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.model_selection import KFold
from sklearn.preprocessing import normalize

from eanbs.model.familiarity import MAX_CENTRES, Centres, Familiarity
from eanbs.model.features import Feature
from eanbs.post import Modality
from eanbs.training.dataset import Dataset, has, row_column

KEPT_SHARE = 0.8
"""This share of held-out posts counts as familiar. A lower cut would let more of a new event through."""
MIN_GROUPS = 10
"""A centre is the mean of at least this many groups, so that a bundle gives no post away."""
_GROUPS_PER_CENTRE = 32
_MAX_GROUPS = 16_384

Vectors = NDArray[np.float32]


def fit_familiarity(training: Dataset, modalities: Sequence[Modality]) -> Familiarity:
    familiarity = Familiarity(list(training.features), modalities)
    for module in familiarity.modalities.values():
        assert isinstance(module, Centres)
        vectors = _one_vector_for_each_group(training, module.feature)
        if len(vectors) < 2 * MIN_GROUPS:
            continue  # So few posts make nothing familiar.
        cosines = _held_out_cosines(vectors)
        centres = _find_centres(vectors)
        module.centres[: len(centres)] = torch.from_numpy(centres)
        module.cut.fill_(float(np.quantile(cosines, 1 - KEPT_SHARE)))
        module.deviation.fill_(max(cosines.std(), 1e-3))
    return familiarity


def _one_vector_for_each_group(training: Dataset, feature: Feature) -> Vectors:
    """Return unit vectors (groups, width). A viral post counts once, or it would be a centre by itself."""
    posts = training.posts.filter(has(feature.modality))
    for column in ("group", "wording", row_column(feature.modality)):
        posts = posts.unique(column, keep="first", maintain_order=True)
    vectors = [np.empty((0, feature.width), np.float32)]
    for part in posts.head(_MAX_GROUPS).iter_slices(256):
        stored = training.features[feature][part[row_column(feature.modality)].to_numpy()]
        vectors.append(normalize(feature.as_vectors(torch.from_numpy(stored)).numpy()))
    return np.concatenate(vectors)


def _held_out_cosines(vectors: Vectors) -> Vectors:
    """Return each vector's cosine to the nearest of some centres that were found without it."""
    parts = [vectors[held_out] @ _find_centres(vectors[rest]).T for rest, held_out in KFold(5).split(vectors)]
    return np.concatenate([cosines.max(1) for cosines in parts])


def _find_centres(vectors: Vectors) -> Vectors:
    count = np.clip(len(vectors) // _GROUPS_PER_CENTRE, 1, MAX_CENTRES)
    clusters = KMeans(count, n_init=1, random_state=0).fit_predict(vectors)
    large = np.flatnonzero(np.bincount(clusters) >= MIN_GROUPS)
    return normalize([vectors[clusters == cluster].mean(0) for cluster in large]).astype(np.float32)
