"""Turn the models' held-out opinions into a calibrated probability, and into the evidence for verdicts."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import torch

from eanbs.config import Params
from eanbs.curation.folds import assign_folds, post_weights
from eanbs.model.predictor import Predictor
from eanbs.post import CASES
from eanbs.training.blend import NewStorySettings, fit_blend, fit_linear
from eanbs.training.dataset import Dataset
from eanbs.training.loop import SideBySide, predict
from eanbs.training.one_fold import TrainedFold
from eanbs.verdicts import MAX_MISSED, Tally

_HELD_OUT = pl.Schema(
    {
        "key": pl.String,
        "label": pl.Int8,
        "fold": pl.Int32,
        "case": pl.String,
        "p_fake": pl.Float32,
        "familiar": pl.Boolean,
    }
)


def calibrate(predictor: Predictor, folds: Sequence[TrainedFold], new_story: NewStorySettings) -> pl.DataFrame:
    """Set the predictor's weights and tallies, and return each labelled, held-out post's score in each case."""
    scored = [_HELD_OUT.to_frame()]
    for number, case in enumerate(CASES):
        parts = [fold.held_out[case].with_columns(fold=at) for at, fold in enumerate(folds) if case in fold.held_out]
        if not parts:
            continue
        posts = pl.concat(parts)
        opinions, margin = (torch.tensor(posts[column].to_numpy()) for column in ("opinions", "margin"))
        if predictor.blueprint.model.blend:
            predictor.weights[number], predictor.bias[number] = _fit_weights(opinions, posts, new_story)
        p_fake = predictor.combine(opinions, margin, torch.full((len(posts),), number)).numpy()
        posts = posts.with_columns(case=pl.lit(case), p_fake=p_fake, familiar=pl.col("margin") >= 0)
        predictor.policy.held_out[case] = _tally(posts)
        predictor.policy.familiar[case] = _tally(posts.filter("familiar"))
        scored.append(posts.filter(~pl.col("is_feed")).select(_HELD_OUT.names()))
    if not predictor.blueprint.image_beside_text:  # A post with both is scored as its text alone.
        for tallies in (predictor.policy.held_out, predictor.policy.familiar):
            tallies["both"] = tallies["text"]
    return pl.concat(scored)


def clearable_share(dataset: Dataset, params: Params) -> float:
    """Estimate the share of the feed that `real` would clear if the model had not learnt from the feed.

    The feed's own fakes are learnt as ordinary too. So its sample may stop false alarms, but must clear no more posts.
    """
    labelled, feed = dataset.labelled().without_regions(), dataset.where(pl.col("is_feed")).without_regions()
    is_held_out = pl.lit(assign_folds(labelled.posts, params) == 0)
    fakes = labelled.where(is_held_out & (pl.col("label") == 1))
    if not len(feed) or not len(fakes):
        return 0 if len(feed) else 1
    models = SideBySide(fit_linear(labelled.where(~is_held_out), NewStorySettings())[:2])
    of_fakes, of_feed = (predict(models, posts).sum(1) for posts in (fakes, feed))
    return float(np.mean(of_feed < np.quantile(of_fakes, MAX_MISSED)))


def _tally(posts: pl.DataFrame) -> Tally:
    labels, p_fake, is_feed = (posts[column].to_numpy() for column in ("label", "p_fake", "is_feed"))
    return Tally.count(labels, p_fake, post_weights(posts), is_feed)


def _fit_weights(
    opinions: torch.Tensor, posts: pl.DataFrame, new_story: NewStorySettings
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the weights (2, opinions) and the biases (2,), for a familiar story and for a new one.

    The opinions are those of the network, the n-grams, the usual ridge regression and the one for a new story.
    """
    *familiar_weights, familiar_bias = fit_blend(opinions[:, :3].numpy(), posts)
    # Held-out stories have chosen this mix. They cannot set its scale, since their shares of fakes differ too much.
    # The networks count as much as the ridge regression, whatever the spread of their logits.
    spread = opinions.std(0, correction=0).clamp(min=1e-6)
    mix = torch.tensor([spread[3] / spread[0], new_story.ngram_weight, 0, 1])
    scale, new_bias = fit_blend((opinions @ mix)[:, None].numpy(), posts)
    weights = torch.stack([torch.tensor([*familiar_weights, 0.0]), scale * mix])
    return weights, torch.tensor([familiar_bias, new_bias])
