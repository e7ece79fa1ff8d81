"""Select the training posts, and the held-out posts for early stopping and calibration.

With one fold, a model trains on the training split and holds out the validation split. With several, it is
cross-validated on both splits together: each of its networks holds out one fold.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from eanbs.config import Params
from eanbs.errors import EanbsError

NEVER_HELD_OUT = -1


def is_training_post(params: Params) -> pl.Expr:
    return _beyond_its_own_split("train", params)


def is_held_out(params: Params) -> pl.Expr:
    return _beyond_its_own_split("val", params)


def _beyond_its_own_split(split: str, params: Params) -> pl.Expr:
    """Select one split, or, where there are several folds, both the training and the validation split."""
    return pl.col("split") == split if params.train.folds == 1 else pl.col("split") != "test"


def assign_folds(posts: pl.DataFrame, params: Params) -> pl.Series:
    """Return the fold in which each post is held out. Folds are grouped, and stratified by label."""
    count = params.train.folds
    if count == 1:
        return posts.select(pl.when(is_held_out(params)).then(0).otherwise(NEVER_HELD_OUT)).to_series()
    if posts["group"].n_unique() < 2 * count:
        raise EanbsError(f"The posts form only {posts['group'].n_unique()} groups. Add posts, or set train.folds to 1.")
    numbers = np.empty(len(posts), np.int64)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=params.seed)
    for number, (_, held_out) in enumerate(splitter.split(numbers, posts["label"], posts["group"].rank("dense"))):
        numbers[held_out] = number
    return pl.Series(numbers)


def has_no_copy_in(training: pl.DataFrame) -> pl.Expr:
    """Select the posts whose image and text have no near-duplicate in `training`, and so are free of leakage.

    Near-duplicates can cross splits if events share an image, or a text cluster exceeds the group size limit.
    """
    copies = (pl.col(name).is_in(training[name].drop_nulls().unique().implode()) for name in ("picture", "wording"))
    return ~pl.any_horizontal(is_copy.fill_null(False) for is_copy in copies)


def groups_per_label(posts: pl.DataFrame) -> int:
    """Count the groups that have each label, and return the smaller count."""
    return min(posts.filter(label=label)["group"].n_unique() for label in (0, 1))


def sample_weights(posts: pl.DataFrame) -> NDArray[np.float64]:
    """Return sample weights of 1 / group size, so that each group of near-duplicates counts as one post."""
    return posts.select(1 / pl.len().over("group")).to_series().to_numpy()
