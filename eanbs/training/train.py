"""Train the networks, then calibrate them and set the verdicts on posts that each had held out."""

import logging
from dataclasses import asdict

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import nn

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.model.encoders import best_device
from eanbs.model.network import Eanbs
from eanbs.model.predictor import Blueprint, Predictor
from eanbs.training.blend import fit_blend, fit_linear, post_weights
from eanbs.training.dataset import Dataset, has
from eanbs.training.loop import fit, make_repeatable, predict
from eanbs.training.metrics import measure
from eanbs.training.start import Start
from eanbs.verdicts import CASES, Case, Policy, Tally
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)

MIN_GROUPS = 30
"""Of each label, for a modality that most posts lack to be learnt."""


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace).where(pl.col("split") != "test")
    folds = assign_folds(dataset.posts, params)
    learnt = dataset if params.train.folds > 1 else dataset.side("train")
    modalities = [name for name in CASES[1:] if _enough(learnt.posts, name)]
    cases = list(CASES if len(modalities) == 2 else modalities)
    if len(modalities) == 1:
        log.info("Too few posts have both modalities to learn from. This model reads the %s alone.", modalities[0])
        dataset = dataset.hiding_all_but(modalities[0])
        learnt = learnt.hiding_all_but(modalities[0])
    if not params.train.hide_modality and len(modalities) == 2:
        cases = ["both"]
    make_repeatable(params.seed)
    device = best_device()

    networks, sizes, history = [], [], []
    held_out: dict[Case, list[pl.DataFrame]] = {case: [] for case in cases}
    for fold in range(params.train.folds):
        log.info("Network %d of %d", fold + 1, params.train.folds)
        training, validation = dataset.where(pl.lit(folds != fold)), dataset.where(pl.lit(folds == fold))
        start = Start.learn(training, params)
        network = Eanbs(start.sizes, params.model, params.train.adversary)
        start.apply(network)
        epochs = fit(network.to(device), training, start.events, validation, params.train)
        models = [network, *(fit_linear(training, start.sizes).to(device) if params.model.blend else ())]
        for case in cases:
            if len(shown := validation.only(case)):
                held_out[case].append(shown.posts.select("label", "group", opinions=_opinions(models, shown)))
        networks.append(network.cpu())
        sizes.append(start.sizes)
        history += [{"network": fold + 1, **asdict(epoch)} for epoch in epochs]

    policy = Policy(precision=params.train.precision, held_out={})
    predictor = Predictor(Blueprint(model=params.model, networks=sizes, modalities=modalities, policy=policy))
    predictor.networks = nn.ModuleList(networks)
    if params.model.blend:
        predictor.linear = fit_linear(learnt, sizes[0])
    aucs = {case: _calibrate(predictor, case, pl.concat(parts)) for case, parts in held_out.items() if parts}
    predictor.save(workspace.model)
    pl.DataFrame(history).with_row_index("step", 1).write_csv(workspace.loss)
    return {"posts": len(learnt), "networks": len(networks), "held_out_auc": aucs, "device": device.type}


def _enough(posts: pl.DataFrame, modality: Case) -> bool:
    """A calibration from a handful of posts would spoil the score of every later post with this modality."""
    having = posts.filter(has(modality))
    groups = [having.filter(label=label)["group"].n_unique() for label in (0, 1)]
    return 2 * len(having) >= len(posts) or min(groups) >= MIN_GROUPS


def assign_folds(posts: pl.DataFrame, params: Params) -> pl.Series:
    """The fold that holds each post out, or -1. Held-out posts are as unlike the rest as the protocol's test posts."""
    count = params.train.folds
    if count == 1:
        return (posts["split"] == "val").cast(pl.Int64) - 1
    if posts["group"].n_unique() < 2 * count:
        raise EanbsError(f"The posts form only {posts['group'].n_unique()} groups. Add posts, or set train.folds to 1.")
    by_event = params.split.protocol == "event" and posts["event"].n_unique() >= count
    unit = "event" if by_event else "group"
    units = posts.group_by(unit).agg(pl.len(), pl.min("created_at"), fake=pl.mean("label") > 0.5).sort(unit)
    places = np.arange(len(units))
    if params.split.protocol == "time":
        return posts[unit].replace_strict(units.sort("created_at", unit)[unit], places * count // len(units))
    # Dealt like cards, in the order of label and size, so that each fold gets its part of each label.
    units = units.sample(fraction=1, shuffle=True, seed=params.seed).sort("fake", "len", maintain_order=True)
    return posts[unit].replace_strict(units[unit], places % count)


def _opinions(models: list[nn.Module], posts: Dataset) -> NDArray[np.float32]:
    return np.stack([predict(model, posts) for model in models], 1)


def _calibrate(predictor: Predictor, case: Case, posts: pl.DataFrame) -> float | None:
    """Set one case's weights and tally from its held-out opinions. Returns their AUC."""
    number, opinions, labels = CASES.index(case), posts["opinions"].to_numpy(), posts["label"].to_numpy()
    if predictor.blueprint.model.blend:
        fitted = torch.from_numpy(fit_blend(opinions, posts))
        predictor.weights[number], predictor.bias[number] = fitted[:-1], fitted[-1]
    p_fake = expit(opinions @ predictor.weights[number].numpy() + predictor.bias[number].item())
    predictor.policy.held_out[case] = Tally.count(labels, p_fake, post_weights(posts))
    return measure(labels, p_fake)["auc"]
