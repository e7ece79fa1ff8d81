"""Fit the stackers, the choice to skip pictures, and the verdict policy to the out-of-fold predictions."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.metrics import roc_auc_score

from eanbs.config import Train
from eanbs.curation.folds import groups_per_label, sample_weights
from eanbs.metrics.classification import bootstrap, interval
from eanbs.metrics.records import AblationSet, AucGain
from eanbs.model.predictor import Stacker
from eanbs.post import Case, Modality
from eanbs.verdicts import Policy, ScoreHistograms

MAX_AUC_LOSS = 0.005
"""The image encoders are skipped for posts with a text only if the upper bound on the AUC loss is below this."""
MAX_MISSED = 0.05
CLEARABLE = 0.4
"""Caps the `real` threshold at this quantile of the feed, whose fakes train as real and so score far too low."""
_MIN_GROUPS = 30
"""With fewer groups per label, a perfect ranking can be chance, and the bootstrap then has zero variance."""
_EQUAL_WEIGHTS_PRIOR = 3.0
"""A prior for equal weights. Out of fold, the networks are undervalued: not ensembled, and tested on known events."""
_DIFFERENCE = np.array([1, -1, 0])


def fit_stacker(rows: pl.DataFrame) -> Stacker:
    """Fit the stacker, a logistic regression, to one case's out-of-fold outputs.

    Weights are constrained to be positive: a base model that does worse than chance is noisy, not inversely predictive.
    """
    if not groups_per_label(rows):
        return Stacker()
    labels, weights, outputs = rows["label"].to_numpy(), sample_weights(rows), rows["network", "ridge"].to_numpy()
    scales = outputs.std(0).clip(1e-6)
    design = np.column_stack([outputs / scales, np.ones(len(rows))])

    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = design @ values
        gap = _DIFFERENCE * (_DIFFERENCE @ values)
        penalty = values + _EQUAL_WEIGHTS_PRIOR * gap
        total = weights @ (np.logaddexp(0, logits) - labels * logits) + penalty @ values / 2
        return total, design.T @ (weights * (special.expit(logits) - labels)) + penalty

    *slopes, bias = optimize.minimize(loss, np.ones(3), jac=True, bounds=[(0.01, None)] * 2 + [(None, None)]).x
    network, ridge = slopes / scales
    return Stacker(network=network, ridge=ridge, bias=bias)


def with_stacked_scores(
    table: pl.DataFrame, stackers: Mapping[Case, Stacker], cuts: Mapping[Modality, float]
) -> pl.DataFrame:
    """Add the columns `p_fake` and `familiar`, as the predictor computes them."""
    parts = []
    for case, stacker in stackers.items():
        logit = stacker.network * pl.col("network") + stacker.ridge * pl.col("ridge") + stacker.bias
        modality: Modality = "image" if case == "image" else "text"
        familiar = pl.col(f"{modality}_cosine") >= cuts[modality]
        parts.append(table.filter(case=case).with_columns(p_fake=1 / (1 + (-logit).exp()), familiar=familiar))
    return pl.concat(parts)


def ablate_pictures(table: pl.DataFrame) -> dict[AblationSet, AucGain | None]:
    """Ablate the image: compare the AUC of the posts that have both modalities with their text-only AUC.

    The feed is compared separately, since its many easy negatives would hide a gain among the labelled posts.
    """
    posts = table.filter(case="both").join(table.filter(case="text").select("key", alone="p_fake"), on="key")
    gains: dict[AblationSet, AucGain | None] = {"posts": _gain(posts.filter(is_feed=False))}
    if against_feed := _gain(posts.filter(pl.col("is_feed") | (pl.col("label") == 1))):
        gains["feed"] = against_feed
    return gains


def _gain(posts: pl.DataFrame) -> AucGain | None:
    if groups_per_label(posts) < _MIN_GROUPS:
        return None
    labels, groups, both, alone = (posts[column].to_numpy() for column in ("label", "group", "p_fake", "alone"))
    gains = bootstrap(labels, both, groups)["auc"] - bootstrap(labels, alone, groups)["auc"]
    return AucGain(auc=roc_auc_score(labels, both), auc_without=roc_auc_score(labels, alone), range=interval(gains))


def are_negligible(gains: Mapping[AblationSet, AucGain | None]) -> bool:
    return all(gain and gain.range.high < MAX_AUC_LOSS for gain in gains.values())


def verdict_policy(table: pl.DataFrame, image_beside_text: bool, settings: Train) -> Policy:
    """Build histograms of the out-of-fold scores, which give thresholds at any prevalence and the drift reference."""
    tables: dict[Case, pl.DataFrame] = {case: table.filter(case=case) for case in table["case"].unique().sort()}
    if not image_beside_text:
        tables["both"] = tables["text"]
    return Policy(
        precision=settings.verdict_precision,
        confidence=settings.confidence,
        max_missed=MAX_MISSED,
        clearable=CLEARABLE,
        held_out={case: _histograms(rows) for case, rows in tables.items()},
        familiar={case: _histograms(rows.filter("familiar")) for case, rows in tables.items()},
    )


def _histograms(rows: pl.DataFrame) -> ScoreHistograms:
    labels, p_fake, is_feed = (rows[column].to_numpy() for column in ("label", "p_fake", "is_feed"))
    return ScoreHistograms.count(labels, p_fake, sample_weights(rows), is_feed)
