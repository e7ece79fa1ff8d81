"""The stage `train`: train a network for each fold, and join them into one calibrated predictor."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl
from sklearn.metrics import roc_auc_score
from torch import nn

from eanbs.config import Params
from eanbs.curation.folds import assign_folds, fewest_groups, is_learnt
from eanbs.model.predictor import Blueprint, Predictor
from eanbs.post import MODALITIES, Modality
from eanbs.training.baselines import LINEAR_SAMPLE
from eanbs.training.blend import NewStorySettings, fit_linear
from eanbs.training.calibration import calibrate, clearable_share
from eanbs.training.dataset import Dataset, has
from eanbs.training.device import training_device
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.loop import make_repeatable
from eanbs.training.new_story import study_new_stories
from eanbs.training.one_fold import TrainedFold, train_fold
from eanbs.training.record import FIRST_FOLD, TrainingRecord
from eanbs.training.stories import hold_out_stories
from eanbs.training.worth import weigh_encoders, with_chosen_encoders
from eanbs.verdicts import Policy
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

MIN_GROUPS = 30
"""A modality that most posts lack is learnt only if this many groups of each label have it."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace, with_feed=True).where(pl.col("split") != "test")
    labelled = dataset.labelled().posts.filter(is_learnt(params))
    modalities = [each for each in MODALITIES if _is_common_enough(each, labelled)]
    if len(modalities) == 1:
        if labelled.filter(has("text"), has("image")).height:
            log.info("Too few posts have both modalities to learn from. This model reads the %s alone.", modalities[0])
        dataset = dataset.where(~pl.col("is_feed") | has(modalities[0])).hiding_all_but(modalities[0])

    method, stories = hold_out_stories(dataset.labelled().head(LINEAR_SAMPLE))
    worths = weigh_encoders(dataset, stories, modalities, params)
    dataset = with_chosen_encoders(dataset, worths, params)
    learnt = dataset.where(is_learnt(params))
    study = study_new_stories(method, [story.seen_as(dataset) for story in stories], modalities, params)
    new_story, estimate = study.settings, study.estimate
    make_repeatable(params.seed)
    folds = _train_folds(dataset, modalities, new_story, params)
    predictor = _join_folds(folds, modalities, dataset.image_beside_text, params)
    predictor.familiarity = fit_familiarity(learnt.labelled(), modalities)
    if params.model.blend:
        predictor.linear = fit_linear(learnt, new_story)
    held_out = calibrate(predictor, folds, new_story)
    predictor.policy.trusts_pictures = study.trusts_pictures
    predictor.policy.clearable = clearable_share(dataset, params)

    predictor.save(workspace.model)
    _first_fold_alone(folds[0], predictor, params).save(workspace.model / FIRST_FOLD)
    # The cases come with `both` first, so a post's first score is that of the case in which it came.
    TrainingRecord(held_out.unique("key", keep="first", maintain_order=True), estimate, worths).save(workspace.model)
    history = [{"network": number, **asdict(epoch)} for number, fold in enumerate(folds, 1) for epoch in fold.epochs]
    pl.DataFrame(history).with_row_index("step", 1).write_csv(workspace.loss)
    return {
        "posts": len(labelled),
        "feed_posts": len(learnt) - len(labelled),
        "networks": len(folds),
        "held_out_auc": {case: _auc(posts) for (case,), posts in held_out.group_by("case", maintain_order=True)},
        "encoders": {worth.name: worth.runs for worth in worths},
        "new_event_auc": estimate and estimate.auc,
        **({"new_story": asdict(new_story)} if params.model.blend else {}),
        "device": training_device().type,
    }


def _is_common_enough(modality: Modality, posts: pl.DataFrame) -> bool:
    # A calibration from a handful of posts would spoil the score of every later post with this modality.
    having = posts.filter(has(modality))
    return 2 * len(having) >= len(posts) or fewest_groups(having) >= MIN_GROUPS


def _train_folds(
    dataset: Dataset, modalities: Sequence[Modality], new_story: NewStorySettings, params: Params
) -> list[TrainedFold]:
    fold_numbers = assign_folds(dataset.posts, params)
    folds = []
    for number in range(params.train.folds):
        log.info("Training network %d of %d", number + 1, params.train.folds)
        is_held_out = pl.lit(fold_numbers == number)
        folds.append(train_fold(dataset.where(~is_held_out), dataset.where(is_held_out), modalities, new_story, params))
    return folds


def _join_folds(
    folds: Sequence[TrainedFold], modalities: list[Modality], image_beside_text: bool, params: Params
) -> Predictor:
    """Make a predictor of every fold's network. Its other parts have yet to be fitted."""
    policy = Policy(precision=params.train.verdict_precision, held_out={})
    sizes = [fold.sizes for fold in folds]
    predictor = Predictor(
        Blueprint(
            model=params.model,
            networks=sizes,
            modalities=modalities,
            image_beside_text=image_beside_text,
            policy=policy,
        )
    )
    predictor.networks = nn.ModuleList(fold.network for fold in folds)
    return predictor


def _first_fold_alone(fold: TrainedFold, whole: Predictor, params: Params) -> Predictor:
    predictor = _join_folds([fold], whole.blueprint.modalities, whole.blueprint.image_beside_text, params)
    predictor.linear, predictor.familiarity = fold.linear, fold.familiarity
    predictor.weights, predictor.bias = whole.weights, whole.bias
    return predictor


def _auc(posts: pl.DataFrame) -> float | None:
    return float(roc_auc_score(posts["label"], posts["p_fake"])) if posts["label"].n_unique() == 2 else None
