"""Train the models of one fold, and collect their opinions on the posts that the fold held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from eanbs.config import Params
from eanbs.encoders.frozen import best_device
from eanbs.model.network import Eanbs, Sizes
from eanbs.post import Case
from eanbs.training.blend import fit_linear
from eanbs.training.dataset import Dataset
from eanbs.training.initial_state import InitialState
from eanbs.training.loop import Epoch, fit, predict


@dataclass(frozen=True)
class TrainedFold:
    network: Eanbs
    sizes: Sizes
    epochs: list[Epoch]
    held_out: dict[Case, pl.DataFrame]
    """The held-out posts that can be shown as each case, with the column `opinions`: a logit from each model."""


def train_fold(training: Dataset, held_out: Dataset, cases: Sequence[Case], params: Params) -> TrainedFold:
    device = best_device()
    state = InitialState.learn(training, params)
    network = Eanbs(state.sizes, params.model, params.train.adversary)
    state.apply(network)
    epochs = fit(network.to(device), training, state.events, held_out, params.train)
    models = [network, *fit_linear(training).to(device)] if params.model.blend else [network]
    opinions = {}
    for case in cases:
        if len(shown := held_out.only(case)):
            logits = np.stack([predict(model, shown) for model in models], 1)
            opinions[case] = shown.posts.select("label", "group", opinions=logits)
    return TrainedFold(network.cpu(), state.sizes, epochs, opinions)
