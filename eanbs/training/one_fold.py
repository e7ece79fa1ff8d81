"""Train the models of one fold, and collect their opinions on the posts that the fold held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from torch import nn

from eanbs.config import Params
from eanbs.curation.folds import is_new_to
from eanbs.model.familiarity import Familiarity
from eanbs.model.network import Eanbs, Sizes
from eanbs.post import CASES, MODALITIES, Case, Modality
from eanbs.training.blend import NewStorySettings, fit_linear
from eanbs.training.dataset import Dataset
from eanbs.training.device import training_device
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.initial_state import InitialState
from eanbs.training.loop import Epoch, SideBySide, fit, predict


@dataclass(frozen=True)
class TrainedFold:
    network: Eanbs
    sizes: Sizes
    linear: nn.ModuleList
    familiarity: Familiarity
    epochs: list[Epoch]
    held_out: dict[Case, pl.DataFrame]
    """The held-out posts that can be shown as each case, with their `margin` of familiarity and their `opinions`."""


def train_network(training: Dataset, validation: Dataset, params: Params) -> tuple[Eanbs, Sizes, list[Epoch]]:
    state = InitialState.learn(training, params)
    network = Eanbs(state.sizes, params.model, params.train.adversary)
    state.apply(network)
    return network, state.sizes, fit(network.to(training_device()), training, state.events, validation, params.train)


def train_fold(
    training: Dataset, held_out: Dataset, modalities: Sequence[Modality], new_story: NewStorySettings, params: Params
) -> TrainedFold:
    network, sizes, epochs = train_network(training, held_out, params)
    linear = fit_linear(training, new_story) if params.model.blend else nn.ModuleList()
    familiarity = fit_familiarity(training.labelled(), modalities)
    together = SideBySide([network, *linear, familiarity]).to(training_device())
    new_posts = held_out.where(is_new_to(training.posts))
    results = {}
    for case in _trained_cases(training, modalities, params):
        if len(shown := new_posts.only(case)):
            answers = predict(together, shown)
            logits, margin = answers[:, :-1], answers[:, -1]
            results[case] = shown.posts.select("key", "label", "group", "is_feed", opinions=logits, margin=margin)
    return TrainedFold(network.cpu(), sizes, linear.cpu(), familiarity.cpu(), epochs, results)


def _trained_cases(training: Dataset, modalities: Sequence[Modality], params: Params) -> Sequence[Case]:
    """List the cases that training shows the model. A post of any other case gets the verdict `review`."""
    if len(modalities) == 1:
        return modalities
    cases = CASES if training.image_beside_text else MODALITIES
    return cases if params.train.hide_modality else cases[:1]
