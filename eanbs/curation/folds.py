"""Which posts a model learns from, and which it holds out to stop early and to calibrate.

With one fold, a model learns from the training split and holds out the validation split. With several, it learns from
both splits, and each of its networks holds out one fold of them.
"""

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedGroupKFold

from eanbs.config import Params
from eanbs.errors import EanbsError

NEVER_HELD_OUT = -1


def is_learnt(params: Params) -> pl.Expr:
    return _beyond_its_own_split("train", params)


def is_held_out(params: Params) -> pl.Expr:
    return _beyond_its_own_split("val", params)


def _beyond_its_own_split(split: str, params: Params) -> pl.Expr:
    """Select one split, or, where there are several folds, both the training and the validation split."""
    return pl.col("split") == split if params.train.folds == 1 else pl.col("split") != "test"


def assign_folds(posts: pl.DataFrame, params: Params) -> pl.Series:
    """Number the fold that holds each post out. Held-out posts are as unlike the rest as the protocol's test posts."""
    count = params.train.folds
    if count == 1:
        return posts.select(pl.when(is_held_out(params)).then(0).otherwise(NEVER_HELD_OUT)).to_series()
    if posts["group"].n_unique() < 2 * count:
        raise EanbsError(f"The posts form only {posts['group'].n_unique()} groups. Add posts, or set train.folds to 1.")
    if params.split.protocol == "time":
        return _consecutive_periods(posts, count)
    by_event = params.split.protocol == "event" and posts["event"].n_unique() >= count
    return _balanced_folds(posts, "event" if by_event else "group", count, params.seed)


def _consecutive_periods(posts: pl.DataFrame, count: int) -> pl.Series:
    groups = posts.group_by("group").agg(pl.min("created_at")).sort("created_at", "group")["group"]
    return posts["group"].replace_strict(groups, np.arange(len(groups)) * count // len(groups))


def _balanced_folds(posts: pl.DataFrame, unit: str, count: int, seed: int) -> pl.Series:
    """Keep each value of the column `unit` in one fold, and give each fold its part of each label."""
    numbers = np.empty(len(posts), np.int64)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    for number, (_, held_out) in enumerate(splitter.split(numbers, posts["label"], posts[unit].rank("dense"))):
        numbers[held_out] = number
    return pl.Series(numbers)
