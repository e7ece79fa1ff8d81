"""The stage `train`: cross-validate the base models, and stack them into one calibrated predictor."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl

from eanbs.config import Params
from eanbs.curation.folds import fewest_groups, is_learnt
from eanbs.encoders.table import MIDDLE_LAYERS, image_encoder_rows
from eanbs.metrics.classification import measure_posts
from eanbs.metrics.records import EncoderWorth, Gain, Trial
from eanbs.model.predictor import Blueprint, Predictor, Stacker
from eanbs.post import CASES, MODALITIES, Case, Modality
from eanbs.training import decisions
from eanbs.training.baselines import LINEAR_SAMPLE
from eanbs.training.cross_validation import cross_validate
from eanbs.training.dataset import Dataset, has
from eanbs.training.description import FeatureDescription
from eanbs.training.familiarity import find_cut, fit_familiarity
from eanbs.training.loop import make_repeatable, training_device
from eanbs.training.new_event import estimate_new_event
from eanbs.training.record import FIRST_FOLD, TrainingRecord
from eanbs.training.ridge import fit_ridge, learn_block_weights
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

MIN_GROUPS = 30
"""A modality that most posts lack is used only if this many groups of each label have it."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset, modalities = training_posts(workspace, params)
    learnt, cases = dataset.where(is_learnt(params)), _trained_cases(modalities, params)
    weights = learn_block_weights(learnt, cases) if params.model.blend else {}
    make_repeatable(params.seed)
    folds, table = cross_validate(dataset, modalities, cases, weights, params)

    stackers = {case: decisions.fit_stacker(table.filter(case=case)) if weights else Stacker() for case in cases}
    cuts = {modality: find_cut(table, modality) for modality in modalities}
    table = decisions.with_scores(table, stackers, cuts)
    gains = decisions.gains_of_pictures(table)
    blueprint = Blueprint(
        model=params.model,
        networks=[fold.sizes for fold in folds],
        modalities=modalities,
        image_beside_text=params.model.all_encoders or not params.model.blend or not decisions.are_negligible(gains),
        stackers=stackers,
        cuts=cuts,
    )
    if not blueprint.image_beside_text:
        log.info("Scoring will not look at the picture of a post with a text, since that adds next to nothing.")
        table = table.filter(pl.col("case") != "both")

    ridge = fit_ridge(learnt, weights) if weights else None
    predictor = Predictor(blueprint, [fold.network for fold in folds], ridge, fit_familiarity(learnt, modalities))
    predictor.save(workspace.model)
    first = blueprint.model_copy(update={"networks": [folds[0].sizes]})
    Predictor(first, [folds[0].network], folds[0].ridge, folds[0].familiarity).save(workspace.model / FIRST_FOLD)
    record = TrainingRecord(
        policy=decisions.verdict_policy(table, blueprint.image_beside_text, params.train),
        new_event=estimate_new_event(dataset.labelled().head(LINEAR_SAMPLE), blueprint, weights, params),
        encoders=_describe_encoders(predictor, gains, FeatureDescription.load(workspace.features), params),
    )
    record.save(workspace.model, table)
    history = [{"network": number, **asdict(epoch)} for number, fold in enumerate(folds, 1) for epoch in fold.epochs]
    pl.DataFrame(history).with_row_index("step", 1).write_csv(workspace.loss)
    held_out_cases = table["case"].unique().sort()
    return {
        "posts": len(learnt.labelled()),
        "feed_posts": len(learnt) - len(learnt.labelled()),
        "networks": len(folds),
        "held_out_auc": {case: measure_posts(table.filter(case=case, is_feed=False)).auc for case in held_out_cases},
        "encoders": {worth.name: worth.runs for worth in record.encoders},
        "new_event_auc": record.new_event and record.new_event.auc,
        "block_weights": {name: round(weight, 3) for name, weight in weights.get(cases[0], {}).items()},
        "device": training_device().type,
    }


def training_posts(workspace: Workspace, params: Params) -> tuple[Dataset, list[Modality]]:
    """Return the posts outside the test split with the features that the model reads, and its modalities."""
    dataset = Dataset.open(workspace, with_feed=True).where(pl.col("split") != "test")
    labelled = dataset.labelled().posts.filter(is_learnt(params))
    modalities = [each for each in MODALITIES if _is_common_enough(each, labelled)]
    unread = set() if params.model.blend else {MIDDLE_LAYERS}
    if len(modalities) == 1:
        if labelled.filter(has("both")).height:
            log.info("Too few posts have both modalities to learn from. This model reads the %s alone.", modalities[0])
        dataset = dataset.where(~pl.col("is_feed") | has(modalities[0])).hiding_all_but(modalities[0])
        if not params.model.all_encoders:
            unread |= {each.name for each in dataset.features if each.case not in ("text", *modalities)}
    return dataset.with_features({each.name for each in dataset.features} - unread), modalities


def _is_common_enough(modality: Modality, posts: pl.DataFrame) -> bool:
    # A calibration from a handful of posts would spoil the score of every later post with this modality.
    having = posts.filter(has(modality))
    return 2 * len(having) >= len(posts) or fewest_groups(having) >= MIN_GROUPS


def _trained_cases(modalities: Sequence[Modality], params: Params) -> Sequence[Case]:
    """Return the cases that the model is trained on. A post of any other case gets the verdict `review`."""
    if len(modalities) == 1:
        return modalities
    return CASES if params.train.hide_modality else ["both"]


def _describe_encoders(
    predictor: Predictor, gains: dict[Trial, Gain | None], description: FeatureDescription, params: Params
) -> list[EncoderWorth]:
    """Describe when scoring runs each encoder of `image.encoder`, the costliest first."""
    read, worths = {feature.name for feature in predictor.features}, []
    for row in sorted(image_encoder_rows(params.image.encoder), key=lambda row: row.modality != "image"):
        worth = EncoderWorth(name=row.name, modality=row.modality, operations=description.operations.get(row.name, 0))
        worth.gains = gains
        if not read.intersection(row.outputs):
            worth.runs = "never"
        elif row.modality == "image" and not predictor.blueprint.image_beside_text:
            worth.runs = "picture_alone"
        worths.append(worth)
    return worths
