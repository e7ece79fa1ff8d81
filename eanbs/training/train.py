"""The stage `train`: train a network for each fold, and join them into one calibrated predictor."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl
from torch import nn

from eanbs.config import Params
from eanbs.curation.folds import assign_folds, is_learnt
from eanbs.encoders.frozen import best_device
from eanbs.model.predictor import Blueprint, Predictor
from eanbs.post import CASES, MODALITIES, Case, Modality
from eanbs.training.blend import fit_linear
from eanbs.training.calibration import calibrate
from eanbs.training.dataset import Dataset, has
from eanbs.training.loop import make_repeatable
from eanbs.training.one_fold import TrainedFold, train_fold
from eanbs.verdicts import Policy
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

MIN_GROUPS = 30
"""A modality that most posts lack is learnt only if this many groups of each label have it."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace).where(pl.col("split") != "test")
    modalities = [each for each in MODALITIES if _is_common_enough(each, dataset.posts.filter(is_learnt(params)))]
    if len(modalities) == 1:
        log.info("Too few posts have both modalities to learn from. This model reads the %s alone.", modalities[0])
        dataset = dataset.hiding_all_but(modalities[0])
    learnt = dataset.where(is_learnt(params))

    make_repeatable(params.seed)
    folds = _train_folds(dataset, _trained_cases(modalities, params), params)
    predictor = _join_folds(folds, learnt, modalities, params)
    held_out_auc = calibrate(predictor, folds)

    predictor.save(workspace.model)
    history = [{"network": number, **asdict(epoch)} for number, fold in enumerate(folds, 1) for epoch in fold.epochs]
    pl.DataFrame(history).with_row_index("step", 1).write_csv(workspace.loss)
    return {"posts": len(learnt), "networks": len(folds), "held_out_auc": held_out_auc, "device": best_device().type}


def _is_common_enough(modality: Modality, posts: pl.DataFrame) -> bool:
    # A calibration from a handful of posts would spoil the score of every later post with this modality.
    having = posts.filter(has(modality))
    fewest_groups = min(having.filter(label=label)["group"].n_unique() for label in (0, 1))
    return 2 * len(having) >= len(posts) or fewest_groups >= MIN_GROUPS


def _trained_cases(modalities: Sequence[Modality], params: Params) -> Sequence[Case]:
    """List the cases that training shows the model. A post of any other case gets the verdict `review`."""
    if len(modalities) == 1:
        return modalities
    return CASES if params.train.hide_modality else ["both"]


def _train_folds(dataset: Dataset, cases: Sequence[Case], params: Params) -> list[TrainedFold]:
    fold_numbers = assign_folds(dataset.posts, params)
    folds = []
    for number in range(params.train.folds):
        log.info("Network %d of %d", number + 1, params.train.folds)
        is_held_out = pl.lit(fold_numbers == number)
        folds.append(train_fold(dataset.where(~is_held_out), dataset.where(is_held_out), cases, params))
    return folds


def _join_folds(folds: Sequence[TrainedFold], learnt: Dataset, modalities: list[Modality], params: Params) -> Predictor:
    """Make a predictor of every fold's network and, in a blend, of linear models that learn from all the posts."""
    policy = Policy(precision=params.train.verdict_precision, held_out={})
    sizes = [fold.sizes for fold in folds]
    predictor = Predictor(Blueprint(model=params.model, networks=sizes, modalities=modalities, policy=policy))
    predictor.networks = nn.ModuleList(fold.network for fold in folds)
    if params.model.blend:
        predictor.linear = fit_linear(learnt)
    return predictor
