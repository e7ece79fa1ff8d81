"""Choose how to score a story that the model has never seen, and estimate how well that will go."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from eanbs.config import Params
from eanbs.curation.folds import post_weights
from eanbs.metrics import Estimate, Interval
from eanbs.model.familiarity import Familiarity
from eanbs.post import Modality
from eanbs.training.blend import NewStorySettings
from eanbs.training.dataset import Dataset
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.loop import SideBySide, make_repeatable, predict
from eanbs.training.one_fold import train_network
from eanbs.training.ridge import Ridge
from eanbs.training.stories import Method, Story
from eanbs.verdicts import Tally, fit_thresholds

log = logging.getLogger(__name__)

_PENALTIES = (3.0, 10.0, 30.0, 100.0)
_NGRAM_WEIGHTS = (0.0, 0.1, 0.25, 0.5, 1.0)
_MIN_STORIES = 3
"""Fewer stories cannot show how much they differ, and so cannot show that a setting is better."""


@dataclass(frozen=True)
class Study:
    settings: NewStorySettings = field(default_factory=NewStorySettings)
    estimate: Estimate | None = None
    trusts_pictures: bool = False


def study_new_stories(
    method: Method, stories: Sequence[Story], modalities: Sequence[Modality], params: Params
) -> Study:
    """Choose the settings for a new story, and say how well they do."""
    if not stories:
        return Study()
    log.info(
        "Holding out %s, to see how the model does on a new story",
        "the latest period" if method == "period" else method,
    )
    trials, margins, pictures = [], [], []
    for story in stories:
        ridge, familiarity = Ridge(story.training), fit_familiarity(story.training, modalities)
        safe = NewStorySettings()
        trials.append(_try_each_setting(story, ridge) if params.model.blend else {safe: _try_a_network(story, params)})
        margins.append(predict(familiarity, story.held_out.without_regions(), ngrams=False))
        if "image" in modalities:
            pictures.append(_try_pictures_alone(story, ridge, familiarity))
    settings = choose_settings(trials)
    aucs = [trial[settings] for trial in trials]
    estimate = Estimate(
        method=method,
        posts=sum(len(story.held_out) for story in stories),
        auc=sum(aucs) / len(aucs),
        range=Interval(low=min(aucs), high=max(aucs)) if len(aucs) > 1 else None,
        familiar_share=np.mean([np.mean(each >= 0) for each in margins]),
    )
    return Study(settings, estimate, bool(pictures) and _support_verdicts(pl.concat(pictures), params))


def choose_settings(trials: Sequence[dict[NewStorySettings, float]]) -> NewStorySettings:
    """Given each story's AUCs, leave the safe settings only for ones that beat them beyond the stories' noise."""
    safe = NewStorySettings()

    def sure_gain(settings: NewStorySettings) -> float:
        gains = np.array([trial[settings] - trial[safe] for trial in trials])
        return gains.mean() - stats.t.ppf(0.975, len(gains) - 1) * gains.std(ddof=1) / len(gains) ** 0.5

    return max([safe, *trials[0]], key=sure_gain) if len(trials) >= _MIN_STORIES else safe


def _try_each_setting(story: Story, ridge: Ridge) -> dict[NewStorySettings, float]:
    """Return the held-out story's AUC under each setting, from the linear models alone."""
    choices = list(product(_PENALTIES, (False, True)))
    models = SideBySide([ridge.solve(*choice) for choice in choices])
    by_each_ridge = predict(models, story.held_out.without_regions(), ngrams=False).T
    return {
        NewStorySettings(*choice, weight): _auc(story.held_out, by_vectors + weight * story.by_ngrams)
        for choice, by_vectors in zip(choices, by_each_ridge, strict=True)
        for weight in _NGRAM_WEIGHTS
    }


def _auc(posts: Dataset, scores: NDArray[np.float32]) -> float:
    """A group of copies weighs one, or a single viral post would choose the settings."""
    return roc_auc_score(posts.labels, scores, sample_weight=post_weights(posts.posts) ** 2)


def _try_pictures_alone(story: Story, ridge: Ridge, familiarity: Familiarity) -> pl.DataFrame:
    """Score a held-out story's pictures without their texts, and return those that pass as familiar."""
    shown = story.held_out.only("image").without_regions()
    models = SideBySide([ridge.solve(NewStorySettings().penalty), familiarity])
    logits, margins = predict(models, shown, ngrams=False).T if len(shown) else np.empty((2, 0), np.float32)
    p_fake = special.expit(logits + special.logit(story.training.labels.mean()))
    return shown.posts.select("label", "group", p_fake=pl.Series(p_fake, dtype=pl.Float64)).filter(margins >= 0)


def _support_verdicts(pictures: pl.DataFrame, params: Params) -> bool:
    """Another story's picture often passes as familiar, so both verdicts must be right even on such pictures."""
    labels = pictures["label"].to_numpy()
    tally = Tally.count(labels, pictures["p_fake"].to_numpy(), post_weights(pictures))
    share = (labels.sum() + 1) / (len(labels) + 2)
    thresholds = fit_thresholds(tally, tally, share, params.train.verdict_precision)
    return None not in (thresholds.real_below, thresholds.fake_from)


def _try_a_network(story: Story, params: Params) -> float:
    """Return the held-out story's AUC for a model without a blend, whose network stops early on the other stories."""
    stops_early = pl.col("group").rank("dense") % 8 == 1
    make_repeatable(params.seed)
    network, _, _ = train_network(story.training.where(~stops_early), story.training.where(stops_early), params)
    return _auc(story.held_out, predict(network, story.held_out, ngrams=False))
