"""Estimate performance on a feed, where the prevalence of fakes is far lower than among labelled posts."""

import numpy as np
import polars as pl

from eanbs.bundle import Manifest
from eanbs.metrics.classification import measure, proportion_interval
from eanbs.metrics.records import FeedMeasures, ShareMeasures
from eanbs.post import case_of
from eanbs.verdicts import DEFAULT_SHARE

SHARES = (0.005, DEFAULT_SHARE, 0.1, 0.3, 0.5)


def measure_feed(feed: pl.DataFrame, labelled: pl.DataFrame, manifest: Manifest) -> FeedMeasures:
    """Measure the flag rate on held-out posts of the feed, and the AUC of the labelled fakes against them."""
    fakes = labelled.filter(label=1)["p_fake"].to_numpy()
    p_fake = np.concatenate([fakes, feed["p_fake"].to_numpy()])
    is_high = feed["p_fake"].to_numpy() >= 0.5
    return FeedMeasures(
        posts=len(feed),
        flagged_share=np.mean(_verdicts(feed, manifest, None) == "fake"),
        above_half_share=is_high.mean(),
        above_half_interval=proportion_interval(is_high, feed["group"].to_numpy()),
        auc=measure(np.repeat([1, 0], [len(fakes), len(feed)]), p_fake).auc,
    )


def measure_shares(fakes: pl.DataFrame, ordinary: pl.DataFrame, manifest: Manifest) -> list[ShareMeasures]:
    """Estimate the verdicts' precision, recall and review rate at each prevalence in `SHARES`, by reweighting."""
    results = []
    for share in SHARES if len(fakes) and len(ordinary) else ():
        of_fakes, of_ordinary = _verdicts(fakes, manifest, share), _verdicts(ordinary, manifest, share)
        caught, false_alarms = share * np.mean(of_fakes == "fake"), (1 - share) * np.mean(of_ordinary == "fake")
        results.append(
            ShareMeasures(
                share=share,
                precision=caught / (caught + false_alarms) if caught + false_alarms else None,
                recall=caught / share,
                review_share=share * np.mean(of_fakes == "review") + (1 - share) * np.mean(of_ordinary == "review"),
            )
        )
    return results


def _verdicts(posts: pl.DataFrame, manifest: Manifest, share: float | None) -> np.ndarray:
    thresholds, verdicts = manifest.policy.thresholds(share), []
    for came_with, p_fake, familiar in posts.select("case", "p_fake", "familiar").iter_rows():
        case = case_of(came_with != "image", came_with != "text", manifest.modalities)
        verdicts.append(thresholds[case].verdict(p_fake) if case and familiar is not False else "review")
    return np.array(verdicts)
