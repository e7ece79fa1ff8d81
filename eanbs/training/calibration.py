"""Turn the models' held-out opinions into a calibrated probability, and into the evidence for verdicts."""

from collections.abc import Sequence

import polars as pl
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from eanbs.model.predictor import Predictor
from eanbs.post import CASES, Case
from eanbs.training.blend import fit_blend, post_weights
from eanbs.training.one_fold import TrainedFold
from eanbs.verdicts import Tally


def calibrate(predictor: Predictor, folds: Sequence[TrainedFold]) -> dict[Case, float | None]:
    """Set the predictor's weights and its tally for each case that was held out, and return each one's held-out AUC."""
    aucs: dict[Case, float | None] = {}
    for number, case in enumerate(CASES):
        parts = [fold.held_out[case] for fold in folds if case in fold.held_out]
        if not parts:
            continue
        posts = pl.concat(parts)
        opinions, labels = posts["opinions"].to_numpy(), posts["label"].to_numpy()
        if predictor.blueprint.model.blend:
            fitted = torch.from_numpy(fit_blend(opinions, posts))
            predictor.weights[number], predictor.bias[number] = fitted[:-1], fitted[-1]
        p_fake = expit(opinions @ predictor.weights[number].numpy() + predictor.bias[number].item())
        predictor.policy.held_out[case] = Tally.count(labels, p_fake, post_weights(posts))
        aucs[case] = float(roc_auc_score(labels, p_fake)) if posts["label"].n_unique() == 2 else None
    return aucs
