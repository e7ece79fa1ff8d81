"""Hold whole stories out of the training posts, to learn how a model does on one that it has never seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from sklearn.model_selection import GroupKFold

from eanbs.curation.folds import fewest_groups, is_new_to
from eanbs.training.dataset import Dataset
from eanbs.training.initial_state import find_topics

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


def hold_out_stories(learnt: Dataset) -> tuple[Method, list[Story]]:
    """Hold out events, or else the latest period, or else topics. With too few posts, the list is empty."""
    ways = {"events": _events, "period": _latest_period, "topics": _topics}
    method: Method
    for method in ("events", "period", "topics"):
        stories = [_story(learnt, members) for members in ways[method](learnt)]
        if usable := [story for story in stories if _is_large_enough(story)]:
            return method, usable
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


def _story(learnt: Dataset, members: pl.Series) -> Story:
    training = learnt.where(~pl.lit(members))
    return Story(training, learnt.where(pl.lit(members) & is_new_to(training.posts)))


def _is_large_enough(story: Story) -> bool:
    return min(fewest_groups(story.training.posts), fewest_groups(story.held_out.posts)) >= _MIN_GROUPS
