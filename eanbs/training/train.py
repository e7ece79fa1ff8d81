"""The stage `train`: cross-validate the base models, and stack them into one calibrated predictor."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

import polars as pl

from eanbs.config import Params
from eanbs.curation.folds import groups_per_label, is_training_post
from eanbs.encoders.table import MIDDLE_LAYERS, image_encoder_rows
from eanbs.metrics.classification import measure_posts
from eanbs.metrics.records import AblationSet, AucGain, EncoderAblation
from eanbs.model.predictor import Predictor, PredictorConfig, Stacker
from eanbs.post import CASES, MODALITIES, Case, Modality
from eanbs.training import decisions
from eanbs.training.baselines import LINEAR_SAMPLE
from eanbs.training.cross_validation import cross_validate
from eanbs.training.dataset import Dataset, has
from eanbs.training.description import FeatureDescription
from eanbs.training.familiarity import familiarity_threshold, fit_familiarity
from eanbs.training.loop import seed_training, training_device
from eanbs.training.new_event import estimate_new_event
from eanbs.training.record import FIRST_FOLD, TrainingRecord
from eanbs.training.ridge import fit_ridge, learn_block_weights
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

MIN_GROUPS = 30
"""A modality that most posts lack is used only if this many groups of each label have it."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset, modalities = training_posts(workspace, params)
    trained_on = dataset.where(is_training_post(params))
    cases = _trained_cases(modalities, params)
    weights = learn_block_weights(trained_on, cases) if params.model.blend else {}
    seed_training(params.seed)
    folds, table = cross_validate(dataset, modalities, cases, weights, params)

    stackers = {case: decisions.fit_stacker(table.filter(case=case)) if weights else Stacker() for case in cases}
    cuts = {modality: familiarity_threshold(table, modality) for modality in modalities}
    table = decisions.with_stacked_scores(table, stackers, cuts)
    gains = decisions.ablate_pictures(table)
    config = PredictorConfig(
        model=params.model,
        networks=[fold.sizes for fold in folds],
        modalities=modalities,
        image_beside_text=params.model.all_encoders or not params.model.blend or not decisions.are_negligible(gains),
        stackers=stackers,
        cuts=cuts,
    )
    if not config.image_beside_text:
        log.info("Scoring will not look at the picture of a post with a text, since that adds next to nothing.")
        table = table.filter(pl.col("case") != "both")

    ridge = fit_ridge(trained_on, weights) if weights else None
    predictor = Predictor(config, [fold.network for fold in folds], ridge, fit_familiarity(trained_on, modalities))
    predictor.save(workspace.model)
    first = config.model_copy(update={"networks": [folds[0].sizes]})
    Predictor(first, [folds[0].network], folds[0].ridge, folds[0].familiarity).save(workspace.model / FIRST_FOLD)
    record = TrainingRecord(
        policy=decisions.verdict_policy(table, config.image_beside_text, params.train),
        new_event=estimate_new_event(dataset.labelled().head(LINEAR_SAMPLE), config, weights, params),
        encoders=_describe_encoders(predictor, gains, FeatureDescription.load(workspace.features), params),
    )
    record.save(workspace.model, table)
    history = [{"network": number, **asdict(epoch)} for number, fold in enumerate(folds, 1) for epoch in fold.epochs]
    pl.DataFrame(history).with_row_index("step", 1).write_csv(workspace.loss)
    held_out_cases = table["case"].unique().sort()
    return {
        "posts": len(trained_on.labelled()),
        "feed_posts": len(trained_on) - len(trained_on.labelled()),
        "networks": len(folds),
        "held_out_auc": {case: measure_posts(table.filter(case=case, is_feed=False)).auc for case in held_out_cases},
        "encoders": {ablation.name: ablation.runs for ablation in record.encoders},
        "new_event_auc": record.new_event and record.new_event.auc,
        "block_weights": {name: round(weight, 3) for name, weight in weights.get(cases[0], {}).items()},
        "device": training_device().type,
    }


def training_posts(workspace: Workspace, params: Params) -> tuple[Dataset, list[Modality]]:
    """Return the posts outside the test split with the features that the model reads, and its modalities."""
    dataset = Dataset.open(workspace, with_feed=True).where(pl.col("split") != "test")
    labelled = dataset.labelled().posts.filter(is_training_post(params))
    modalities = [modality for modality in MODALITIES if _is_common_enough(modality, labelled)]
    unread = set() if params.model.blend else {MIDDLE_LAYERS}
    if len(modalities) == 1:
        if labelled.filter(has("both")).height:
            log.info("Too few posts have both modalities to learn from. This model reads the %s alone.", modalities[0])
        dataset = dataset.where(~pl.col("is_feed") | has(modalities[0])).masked_to(modalities[0])
        if not params.model.all_encoders:
            unread |= {feature.name for feature in dataset.features if feature.case not in ("text", *modalities)}
    return dataset.with_features({feature.name for feature in dataset.features} - unread), modalities


def _is_common_enough(modality: Modality, posts: pl.DataFrame) -> bool:
    # A calibration from a handful of posts would spoil the score of every later post with this modality.
    having = posts.filter(has(modality))
    return 2 * len(having) >= len(posts) or groups_per_label(having) >= MIN_GROUPS


def _trained_cases(modalities: Sequence[Modality], params: Params) -> Sequence[Case]:
    """Return the cases that the model is trained on. A post of any other case gets the verdict `review`."""
    if len(modalities) == 1:
        return modalities
    return CASES if params.train.hide_modality else ["both"]


def _describe_encoders(
    predictor: Predictor, gains: dict[AblationSet, AucGain | None], description: FeatureDescription, params: Params
) -> list[EncoderAblation]:
    """Describe when scoring runs each encoder of `image.encoder`, the costliest first."""
    read, ablations = {feature.name for feature in predictor.features}, []
    for row in sorted(image_encoder_rows(params.image.encoder), key=lambda row: row.modality != "image"):
        ablation = EncoderAblation(
            name=row.name, modality=row.modality, operations=description.operations.get(row.name, 0)
        )
        ablation.gains = gains
        if not read.intersection(row.outputs):
            ablation.runs = "never"
        elif row.modality == "image" and not predictor.config.image_beside_text:
            ablation.runs = "picture_alone"
        ablations.append(ablation)
    return ablations
