"""Diagnostics: a linear probe for event information in the text features, and error rates by kind of text."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

_FOLDS = 3


def probe_events(
    features: NDArray[np.float32], events: NDArray[np.int64], groups: NDArray[np.str_]
) -> tuple[float, float] | None:
    """Cross-validate a linear probe that predicts the event, and return its balanced accuracy and the chance level.

    Folds are grouped, or the probe could memorise near-duplicates. Returns None if too few events have enough groups.
    """
    known = [event for event in np.unique(events[events >= 0]) if len(set(groups[events == event])) >= 2 * _FOLDS]
    if len(known) < 2:
        return None
    kept = np.isin(events, known)
    features, groups, events = features[kept], groups[kept], events[kept]
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=2000))
    guesses = cross_val_predict(model, features, events, groups=groups, cv=GroupKFold(_FOLDS))
    return float(balanced_accuracy_score(events, guesses)), 1 / len(known)


def error_rates(posts: pl.DataFrame) -> pl.DataFrame:
    """Compare the error rate on the kinds of text that the paper blames for its failures with that on the rest."""
    length = pl.col("cleaned").str.len_chars()
    kinds = {
        "The shortest quarter of texts": length <= length.quantile(0.25),
        "Two or more exclamation marks": pl.col("text").str.count_matches("[!！]") >= 2,
    }
    wrong = (pl.col("p_fake") >= 0.5) != (pl.col("label") == 1)
    return pl.concat(
        posts.select(
            kind=pl.lit(name),
            posts=inside.sum(),
            wrong=wrong.filter(inside).mean(),
            others_wrong=wrong.filter(~inside).mean(),
        )
        for name, inside in kinds.items()
    )
