"""Measure what each costly encoder adds to the ranking, and leave it out where it surely adds nothing.

Linear models stand in for the whole, since they are fitted in a moment and rank about as well.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from eanbs.config import Params
from eanbs.curation.folds import assign_folds, fewest_groups, post_weights
from eanbs.encoders.table import EncoderRow, image_encoder_rows
from eanbs.measures import interval, resample
from eanbs.metrics import EncoderWorth, Gain, Trial
from eanbs.model.features import has_agreement, standard_agreement
from eanbs.model.linear import VectorModel
from eanbs.post import Modality
from eanbs.training.blend import FAMILIAR_PENALTY, NewStorySettings
from eanbs.training.dataset import Dataset, has
from eanbs.training.description import Description
from eanbs.training.ridge import LOGITS_PER_UNIT, unfitted_model
from eanbs.training.stories import Story, hold_out

log = logging.getLogger(__name__)

NOISE: dict[Trial, float] = {"posts": 0.01, "stories": 0.02, "feed": 0.01}
"""An encoder stays if it may add this much AUC. New stories differ from one another by several times as much."""
MAX_SHARE_OF_ERRORS = 0.15
"""It also stays if it may mend this share of the wrongly ranked pairs, on which `fake` hangs when the AUC is near 1."""
MIN_GROUPS = 50
"""With fewer groups of a label, the evidence is too thin to leave anything out."""
_SAMPLE = 8192

Choice = frozenset[str]
"""The names of the costly encoders that a model reads beside a text."""


@dataclass(frozen=True)
class _Scored:
    """Some held-out posts, with the logits that they get under each choice."""

    posts: pl.DataFrame
    logits: dict[Choice, NDArray[np.float64]]

    def where(self, condition: pl.Expr) -> "_Scored":
        rows = self.posts.select(condition).to_series().to_numpy()
        return _Scored(self.posts.filter(rows), {choice: each[rows] for choice, each in self.logits.items()})


def weigh_encoders(
    dataset: Dataset, stories: Sequence[Story], modalities: Collection[Modality], params: Params
) -> list[EncoderWorth]:
    """Decide on each encoder that `image.encoder` brings, the costliest first. `dataset` has no test post."""
    operations = Description.load(dataset.folder).operations
    rows = sorted(image_encoder_rows(params.image.encoder), key=lambda row: row.modality != "image")
    read = [row for row in rows if row.modality in modalities]
    is_measured = params.model.blend and "text" in modalities and read
    trials = _run_trials(dataset.head(_SAMPLE), stories, read, params) if is_measured else {}
    chosen, results = frozenset(row.name for row in read), []
    for row in rows:
        worth = EncoderWorth(name=row.name, modality=row.modality, operations=operations[row.name])
        if row in read:
            worth.gains = {name: _gain(parts, row, chosen) for name, parts in trials.items()}
        if not params.model.all_encoders and (row not in read or _adds_nothing(worth.gains)):
            chosen -= {row.name}
            worth.runs = "picture_alone" if row.modality == "image" and row in read else "never"
            if row in read:
                log.info("Scoring will not run the %s encoder on a post with a text, where it adds nothing.", row.name)
        results.append(worth)
    return results


def with_chosen_encoders(dataset: Dataset, worths: Sequence[EncoderWorth], params: Params) -> Dataset:
    """Show a model only what scoring will compute."""
    runs = {worth.name: worth.runs for worth in worths}
    unread = {
        name for row in image_encoder_rows(params.image.encoder) if runs[row.name] == "never" for name in row.outputs
    }
    dataset = dataset.with_features({feature.name for feature in dataset.features} - unread)
    return replace(dataset, image_beside_text="picture_alone" not in runs.values())


def _adds_nothing(gains: dict[Trial, Gain | None]) -> bool:
    """Every trial that could be run must rule a gain out. Where nothing ranks well, something else may yet be found."""
    return bool(gains) and all(
        gain and _is_negligible(gain, trial) and (trial != "posts" or gain.auc_without >= 0.7)
        for trial, gain in gains.items()
    )


def _is_negligible(gain: Gain, trial: Trial) -> bool:
    return gain.range.high <= min(NOISE[trial], MAX_SHARE_OF_ERRORS * (1 - gain.auc_without))


def _run_trials(
    dataset: Dataset, stories: Sequence[Story], rows: Sequence[EncoderRow], params: Params
) -> dict[Trial, list[_Scored]]:
    if fewest_groups(dataset.labelled().posts) < MIN_GROUPS:
        return {"posts": [], "stories": []}
    numbers, new = assign_folds(dataset.posts, params), NewStorySettings()
    folds = [_score(hold_out(dataset, numbers == at), rows, FAMILIAR_PENALTY, 1) for at in range(params.train.folds)]
    posts = pl.concat(fold.posts for fold in folds)
    pooled = _Scored(posts, {key: np.concatenate([fold.logits[key] for fold in folds]) for key in folds[0].logits})
    trials: dict[Trial, list[_Scored]] = {
        "posts": [pooled.where(~pl.col("is_feed"))],
        "stories": [_score(story, rows, new.penalty, new.ngram_weight) for story in stories],
    }
    if posts["is_feed"].any():
        trials["feed"] = [pooled.where(pl.col("is_feed") | (pl.col("label") == 1))]
    return trials


def _score(story: Story, rows: Sequence[EncoderRow], penalty: float, ngram_weight: float) -> _Scored:
    training, tried = story.training.head(_SAMPLE), story.held_out.head(_SAMPLE)
    model = unfitted_model(training)
    learnt, held_out = _columns(model, training), _columns(model, tried)
    logits = {}
    for choice in _choices(rows):
        unread = {name for row in rows if row.name not in choice for name in row.outputs}
        unread |= {"agreement"} if unread else set()
        x, new_x = (np.hstack([a for name, a in each.items() if name not in unread]) for each in (learnt, held_out))
        ridge = Ridge(penalty, copy_X=False).fit(x, training.labels * LOGITS_PER_UNIT, post_weights(training.posts))
        logits[choice] = new_x @ ridge.coef_ + ngram_weight * story.by_ngrams[:_SAMPLE]
    return _Scored(tried.posts.select("label", "group", "is_feed", "text_row", "image_row"), logits)


def _choices(rows: Sequence[EncoderRow]) -> Iterator[Choice]:
    for count in range(len(rows) + 1):
        yield from map(frozenset, combinations([row.name for row in rows], count))


@torch.no_grad()
def _columns(model: VectorModel, posts: Dataset) -> dict[str, NDArray[np.float32]]:
    """Return each feature's vectors, and the agreement, which the networks read too."""
    posts, columns = posts.without_regions(), defaultdict(list)
    for rows in torch.arange(len(posts)).split(256):
        inputs = posts.inputs(rows.numpy(), torch.device("cpu"))
        parts = model.vectors(inputs).split([feature.width for feature in model.features], 1)
        for feature, part in zip(model.features, parts, strict=True):
            columns[feature.name].append(part)
        if has_agreement(model.features):
            columns["agreement"].append(standard_agreement(model.features, inputs))
    return {name: torch.cat(batches).numpy() for name, batches in columns.items()}


def _gain(parts: Sequence[_Scored], row: EncoderRow, chosen: Choice) -> Gain | None:
    """Measure the mean AUC with and without an encoder, on the posts that scoring could spare it."""
    parts = [part.where(has("both" if row.modality == "image" else "text")) for part in parts]
    parts = [part for part in parts if fewest_groups(part.posts) > 1]
    if sum(fewest_groups(part.posts) for part in parts) < MIN_GROUPS:
        return None
    with_it, without = (_mean_aucs(parts, choice) for choice in (chosen, chosen - {row.name}))
    return Gain(auc=with_it.mean(), auc_without=without.mean(), range=interval(with_it - without))


def _mean_aucs(parts: Sequence[_Scored], choice: Choice) -> NDArray[np.float64]:
    """Return the parts' mean AUC on each redraw of their groups."""
    draws = [
        resample(part.posts["label"].to_numpy(), part.logits[choice], part.posts["group"].to_numpy())["auc"]
        for part in parts
    ]
    return np.mean([each[: min(map(len, draws))] for each in draws], axis=0)
