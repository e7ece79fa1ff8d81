"""Choose how to score a story that the model has never seen, and estimate how well that will go."""

import logging
from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from eanbs.config import Params
from eanbs.metrics import Estimate, Interval
from eanbs.post import Modality
from eanbs.training.baselines import LINEAR_SAMPLE
from eanbs.training.blend import NewStorySettings, fit_ngrams
from eanbs.training.dataset import Dataset
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.loop import SideBySide, make_repeatable, predict
from eanbs.training.one_fold import train_network
from eanbs.training.ridge import Ridge
from eanbs.training.stories import Story, hold_out_stories

log = logging.getLogger(__name__)

_PENALTIES = (3.0, 10.0, 30.0, 100.0)
_NGRAM_WEIGHTS = (0.0, 0.1, 0.25, 0.5, 1.0)


def study_new_stories(
    dataset: Dataset, modalities: Sequence[Modality], params: Params
) -> tuple[NewStorySettings, Estimate | None]:
    """Find the settings that rank held-out stories best, and say how well they do. `dataset` has no test post."""
    method, stories = hold_out_stories(dataset.head(LINEAR_SAMPLE))
    if not stories:
        return NewStorySettings(), None
    log.info(
        "Holding out %s, to see how the model does on a new story",
        "the latest period" if method == "period" else method,
    )
    if params.model.blend:
        trials = [_try_each_setting(story) for story in stories]
        settings = max(trials[0], key=lambda each: sum(trial[each] for trial in trials))
        aucs = [trial[settings] for trial in trials]
    else:
        settings = NewStorySettings()
        aucs = [_try_a_network(story, params) for story in stories]
    margins = [
        predict(fit_familiarity(story.training, modalities), story.held_out.without_regions(), ngrams=False)
        for story in stories
    ]
    return settings, Estimate(
        method=method,
        posts=sum(len(story.held_out) for story in stories),
        auc=sum(aucs) / len(aucs),
        range=Interval(low=min(aucs), high=max(aucs)) if len(aucs) > 1 else None,
        familiar_share=np.mean([np.mean(each >= 0) for each in margins]),
    )


def _try_each_setting(story: Story) -> dict[NewStorySettings, float]:
    """Return the held-out story's AUC under each setting."""
    ridge, choices = Ridge(story.training), list(product(_PENALTIES, (False, True)))
    models = SideBySide([fit_ngrams(story.training), *(ridge.solve(*choice) for choice in choices)])
    by_ngrams, *by_each_ridge = predict(models, story.held_out.without_regions()).T
    return {
        NewStorySettings(*choice, weight): roc_auc_score(story.held_out.labels, by_vectors + weight * by_ngrams)
        for choice, by_vectors in zip(choices, by_each_ridge, strict=True)
        for weight in _NGRAM_WEIGHTS
    }


def _try_a_network(story: Story, params: Params) -> float:
    """Return the held-out story's AUC for a model without a blend, whose network stops early on the other stories."""
    stops_early = pl.col("group").rank("dense") % 8 == 1
    make_repeatable(params.seed)
    network, _, _ = train_network(story.training.where(~stops_early), story.training.where(stops_early), params)
    return roc_auc_score(story.held_out.labels, predict(network, story.held_out, ngrams=False))
