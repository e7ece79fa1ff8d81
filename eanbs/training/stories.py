"""Hold whole stories out of the training posts, to learn how a model does on one that it has never seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from eanbs.curation.folds import fewest_groups, is_new_to
from eanbs.training.blend import fit_ngrams
from eanbs.training.dataset import Dataset
from eanbs.training.initial_state import find_topics
from eanbs.training.loop import predict

_MAX_STORIES = 5
"""More events than this are held out several at a time."""
_LATEST_SHARE = 0.25
_MIN_GROUPS = 5
"""An AUC says little with fewer groups of a label."""

Method = Literal["events", "period", "topics"]


@dataclass(frozen=True)
class Story:
    training: Dataset
    held_out: Dataset
    by_ngrams: NDArray[np.float32]
    """The n-gram model's logit for each held-out post."""

    def seen_as(self, dataset: Dataset) -> "Story":
        """Give the same posts only the features that another dataset has."""
        training, held_out = (replace(dataset, posts=side.posts) for side in (self.training, self.held_out))
        return Story(training, held_out, self.by_ngrams)


def hold_out_stories(learnt: Dataset) -> tuple[Method, list[Story]]:
    """Hold out events, or else the latest period, or else topics. With too few posts, the list is empty."""
    ways = {"events": _events, "period": _latest_period, "topics": _topics}
    method: Method
    for method in ("events", "period", "topics"):
        if usable := [members for members in ways[method](learnt) if _is_large_enough(learnt, members)]:
            return method, [hold_out(learnt, members) for members in usable]
    return "topics", []


def _events(learnt: Dataset) -> Iterator[pl.Series]:
    events = learnt.posts["event"]
    named = events.drop_nulls()
    if named.n_unique() > 1:
        folds = GroupKFold(min(_MAX_STORIES, named.n_unique())).split(np.empty(len(named)), groups=named.rank("dense"))
        for _, rows in folds:
            yield events.is_in(named.gather(rows).unique().implode()).fill_null(False)


def _latest_period(learnt: Dataset) -> Iterator[pl.Series]:
    dates = learnt.posts["created_at"]
    if 2 * dates.count() > len(dates):
        yield (dates.rank("min") > (1 - _LATEST_SHARE) * dates.count()).fill_null(False)


def _topics(learnt: Dataset) -> Iterator[pl.Series]:
    topics = find_topics(learnt, _MAX_STORIES, seed=0)
    for topic in np.unique(topics):
        yield pl.Series(topics == topic)


def hold_out(learnt: Dataset, members: pl.Series) -> Story:
    training, held_out = _part(learnt, members)
    by_ngrams = predict(fit_ngrams(training), held_out.with_features([])) if len(held_out) else np.empty(0, np.float32)
    return Story(training, held_out, by_ngrams)


def _part(learnt: Dataset, members: pl.Series) -> tuple[Dataset, Dataset]:
    training = learnt.where(~pl.lit(members))
    return training, learnt.where(pl.lit(members) & is_new_to(training.posts))


def _is_large_enough(learnt: Dataset, members: pl.Series) -> bool:
    return min(fewest_groups(side.posts) for side in _part(learnt, members)) >= _MIN_GROUPS
