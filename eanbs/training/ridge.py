"""Ridge regression on the encoders' vectors."""

import copy

import numpy as np
import torch
from scipy import linalg

from eanbs.curation.folds import post_weights
from eanbs.model.linear import VectorModel
from eanbs.post import CASES
from eanbs.training.dataset import Dataset
from eanbs.training.initial_state import find_events, moments_of

LOGITS_PER_UNIT = 6.0
"""This brings a regression on labels of 0 and 1 to about the scale of a logit."""


@torch.no_grad()
def unfitted_model(training: Dataset) -> VectorModel:
    """Make a model that knows the features' scales, and nothing else."""
    model = VectorModel(list(training.features))
    for feature in model.features:
        scale = model.scales[feature.name]
        scale.mean[:], scale.deviation[:] = moments_of(training, feature)  # type: ignore[operator]
    return model


class Ridge:
    """Sums over the training posts, from which the regression is solved for any penalty.

    The sums are taken a batch at a time, so that the posts need not fit in memory.
    """

    @torch.no_grad()
    def __init__(self, training: Dataset) -> None:
        self._unfitted = model = unfitted_model(training)
        weights = torch.tensor(post_weights(training.posts), dtype=torch.float32)
        labels = torch.tensor(training.labels, dtype=torch.float32)
        targets = (labels - weights @ labels / weights.sum()) * LOGITS_PER_UNIT
        _, events = torch.tensor(find_events(training, seed=0)).unique(return_inverse=True)

        width = model.coefficients.shape[1]
        self._gram = torch.zeros(width, width)
        self._moment = torch.zeros(width)
        event_vectors = torch.zeros(int(events.max()) + 1, width)
        training = training.without_regions()
        for rows in torch.arange(len(training)).split(256):
            vectors = model.vectors(training.inputs(rows.numpy(), torch.device("cpu")))
            weighted = vectors * weights[rows, None]
            self._gram.addmm_(weighted.T, vectors)
            self._moment += targets[rows] @ weighted
            event_vectors.index_add_(0, events[rows], weighted)

        event_means = event_vectors / events.bincount(weights)[:, None]
        self._gram_between_events = event_means.T @ event_vectors
        self._moment_between_events = events.bincount(weights * targets) @ event_means

    def solve(self, penalty: float, within_events: bool = False) -> VectorModel:
        """Fit a model. `within_events` takes each event's mean off first, so that knowing the event earns nothing."""
        gram, moment = self._gram.clone(), self._moment
        gram.diagonal().add_(penalty)
        if within_events:
            gram, moment = gram.sub_(self._gram_between_events), moment - self._moment_between_events
        model = copy.deepcopy(self._unfitted)
        modalities = np.array([feature.modality for feature in model.features for _ in range(feature.width)])
        for number, case in enumerate(CASES):
            used = np.flatnonzero((modalities == case) | (case == "both"))
            factor = linalg.cho_factor(gram.numpy()[used][:, used], overwrite_a=True, check_finite=False)
            model.coefficients[number, used] = torch.from_numpy(linalg.cho_solve(factor, moment.numpy()[used]))
        return model
