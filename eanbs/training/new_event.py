"""Estimate the AUC on a new event by leave-events-out cross-validation. The estimate is only reported."""

import logging
from collections.abc import Iterator

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from eanbs.config import Params
from eanbs.curation.folds import groups_per_label, has_no_copy_in, sample_weights
from eanbs.metrics.records import Estimate, HoldOut, Interval
from eanbs.model.predictor import PredictorConfig
from eanbs.training.cross_validation import train_network
from eanbs.training.dataset import Dataset
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.initial_state import find_topics
from eanbs.training.loop import predict, seed_training
from eanbs.training.ridge import BlockWeights, fit_ridge

log = logging.getLogger(__name__)

_MAX_SPLITS = 5
"""More events than this are held out several at a time."""
_LATEST_SHARE = 0.25
_MIN_GROUPS = 5
"""The minimum number of groups per label for a meaningful AUC."""


def estimate_new_event(
    labelled: Dataset, config: PredictorConfig, weights: BlockWeights, params: Params
) -> Estimate | None:
    """Estimate the new-event AUC of the ridge regression, which is quick to fit, or of the network if there is none."""
    method, splits = hold_out_events(labelled)
    if not splits:
        return None
    log.info("Holding out %s, to estimate the AUC on a new event", method.replace("period", "the latest period"))
    aucs, familiar, modality = [], [], config.modalities[0]
    for training, held_out in splits:
        if weights:
            scores = _score_by_ridge(training, held_out, weights, config.image_beside_text)
        else:
            scores = _score_by_network(training, held_out, params)
        aucs.append(roc_auc_score(held_out.labels, scores, sample_weight=sample_weights(held_out.posts)))
        familiarity = fit_familiarity(training, [modality])
        shown = held_out.only(modality).without_regions()
        for inputs in shown.batches(torch.device("cpu")):
            familiar += (familiarity(inputs)[modality] >= config.cuts[modality]).tolist()
    return Estimate(
        method=method,
        posts=sum(len(held_out) for _, held_out in splits),
        auc=sum(aucs) / len(aucs),
        range=Interval(low=min(aucs), high=max(aucs)) if len(aucs) > 1 else None,
        familiar_share=sum(familiar) / max(len(familiar), 1),
    )


def hold_out_events(labelled: Dataset) -> tuple[HoldOut, list[tuple[Dataset, Dataset]]]:
    """Split off events, or else the latest period, or else topics. With too few posts, the list is empty."""
    method: HoldOut
    for method, parts in {"events": _events, "period": _latest_period, "topics": _topics}.items():  # type: ignore[assignment]
        splits = []
        for members in parts(labelled):
            training = labelled.where(~pl.lit(members))
            held_out = labelled.where(pl.lit(members) & has_no_copy_in(training.posts))
            if min(groups_per_label(training.posts), groups_per_label(held_out.posts)) >= _MIN_GROUPS:
                splits.append((training, held_out))
        if splits:
            return method, splits
    return "topics", []


def _events(labelled: Dataset) -> Iterator[pl.Series]:
    events = labelled.posts["event"]
    named = events.drop_nulls()
    if named.n_unique() > 1:
        folds = GroupKFold(min(_MAX_SPLITS, named.n_unique())).split(np.empty(len(named)), groups=named.rank("dense"))
        for _, rows in folds:
            yield events.is_in(named.gather(rows).unique().implode()).fill_null(False)


def _latest_period(labelled: Dataset) -> Iterator[pl.Series]:
    dates = labelled.posts["created_at"]
    if 2 * dates.count() > len(dates):
        yield (dates.rank("min") > (1 - _LATEST_SHARE) * dates.count()).fill_null(False)


def _topics(labelled: Dataset) -> Iterator[pl.Series]:
    topics = find_topics(labelled, _MAX_SPLITS, seed=0)
    for topic in np.unique(topics):
        yield pl.Series(topics == topic)


@torch.no_grad()
def _score_by_ridge(
    training: Dataset, held_out: Dataset, weights: BlockWeights, image_beside_text: bool
) -> NDArray[np.float32]:
    """Fit a ridge and score all held-out posts with one case: `both`, or `text` if the model skips pictures."""
    case = next(iter(weights)) if image_beside_text else "text"
    ridge = fit_ridge(training, {case: weights[case]})
    return torch.cat(
        [ridge(inputs)[case] for inputs in held_out.without_regions().batches(torch.device("cpu"))]
    ).numpy()


def _score_by_network(training: Dataset, held_out: Dataset, params: Params) -> NDArray[np.float32]:
    stops_early = pl.col("group").rank("dense") % 8 == 1
    seed_training(params.seed)
    network, _, _ = train_network(training.where(~stops_early), training.where(stops_early), params)
    return predict(network, held_out)
