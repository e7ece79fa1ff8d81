"""Cross-validate the base models once. Every later decision reads the table of their out-of-fold predictions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
import torch

from eanbs.config import Params
from eanbs.curation.folds import assign_folds, has_no_copy_in
from eanbs.model.familiarity import Familiarity
from eanbs.model.network import Eanbs, Sizes
from eanbs.model.ridge import Ridge
from eanbs.post import Case, Modality
from eanbs.training.dataset import Dataset
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.initial_state import InitialState
from eanbs.training.loop import Epoch, fit, predict, training_device
from eanbs.training.ridge import BlockWeights, fit_ridge

log = logging.getLogger(__name__)

_POST_COLUMNS = ("key", "label", "group", "is_feed", "text_row", "image_row")


@dataclass(frozen=True)
class Fold:
    """The base models that were trained without one fold."""

    network: Eanbs
    sizes: Sizes
    epochs: list[Epoch]
    ridge: Ridge | None
    familiarity: Familiarity


def cross_validate(
    dataset: Dataset, modalities: Sequence[Modality], cases: Sequence[Case], weights: BlockWeights, params: Params
) -> tuple[list[Fold], pl.DataFrame]:
    """Return each fold's models, and the out-of-fold table: a row per held-out post and case that it supports.

    A row has its `fold` and `case`, the outputs `network` and `ridge`, and a cosine such as `text_cosine` for each
    modality. A post with a near-duplicate among its fold's training posts has no row.
    """
    numbers, folds, tables = assign_folds(dataset.posts, params), [], []
    for number in range(params.train.folds):
        log.info("Training network %d of %d", number + 1, params.train.folds)
        training, held_out = (dataset.where(pl.lit(rows)) for rows in (numbers != number, numbers == number))
        ridge = fit_ridge(training, weights) if weights else None
        fold = Fold(*train_network(training, held_out, params), ridge, fit_familiarity(training, modalities))
        new = held_out.where(has_no_copy_in(training.posts))
        tables += [_predictions(fold, new.only(case), case).with_columns(fold=number) for case in cases]
        fold.network.cpu()
        folds.append(fold)
    return folds, pl.concat(tables, how="vertical_relaxed")


def train_network(training: Dataset, validation: Dataset, params: Params) -> tuple[Eanbs, Sizes, list[Epoch]]:
    state = InitialState.learn(training, params)
    network = Eanbs(state.sizes, params.model, params.train.adversary)
    state.apply(network)
    return network, state.sizes, fit(network.to(training_device()), training, state.events, validation, params.train)


@torch.no_grad()
def _predictions(fold: Fold, posts: Dataset, case: Case) -> pl.DataFrame:
    columns: dict[str, list[float]] = {"ridge": [], **{f"{name}_cosine": [] for name in fold.familiarity.features}}
    for inputs in posts.without_regions().batches(torch.device("cpu")):
        columns["ridge"] += fold.ridge(inputs)[case].tolist() if fold.ridge else [0.0] * len(inputs["text_mask"])
        for name, cosines in fold.familiarity(inputs).items():
            columns[f"{name}_cosine"] += cosines.tolist()
    columns["network"] = predict(fold.network, posts).tolist()
    outputs = pl.DataFrame(columns, dict.fromkeys(columns, pl.Float64))
    return posts.posts.select(_POST_COLUMNS).hstack(outputs).with_columns(case=pl.lit(case))
