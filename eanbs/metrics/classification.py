"""Classification metrics. Fake is 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

from eanbs.metrics.records import HEADLINE, ClassificationMetrics, ClassMetrics, Interval, TopKMetrics
from eanbs.verdicts import wilson_upper_bound

PER_CLASS = tuple(f"{label}_{metric}" for label in ("fake", "real") for metric in ("precision", "recall", "f1"))


def measure(labels: NDArray[Any], p_fake: NDArray[Any], weights: NDArray[Any] | None = None) -> ClassificationMetrics:
    """Compute the classification metrics, at a threshold of 0.5."""
    if not len(labels):
        return ClassificationMetrics(posts=0)
    guesses = (p_fake >= 0.5).astype(np.int8)
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, guesses, labels=[0, 1], sample_weight=weights, zero_division=0
    )
    has_both_labels = len(np.unique(labels)) == 2
    return ClassificationMetrics(
        posts=len(labels),
        fakes=labels.sum(),
        accuracy=np.average(guesses == labels, weights=weights),
        macro_f1=f1.mean() if has_both_labels else None,
        auc=roc_auc_score(labels, p_fake, sample_weight=weights) if has_both_labels else None,
        average_precision=average_precision_score(labels, p_fake, sample_weight=weights) if has_both_labels else None,
        fake=ClassMetrics(precision=precision[1], recall=recall[1], f1=f1[1]),
        real=ClassMetrics(precision=precision[0], recall=recall[0], f1=f1[0]),
    )


def argsort_descending(scores: NDArray[Any]) -> NDArray[np.intp]:
    """Return indices by descending score. Ties are broken at random, since a table may be sorted by label."""
    return np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))


def at_budget(labels: NDArray[Any], scores: NDArray[Any], groups: NDArray[Any], budget: int) -> TopKMetrics | None:
    """Measure precision and recall among the `budget` highest scores."""
    if not len(read := argsort_descending(scores)[:budget]):
        return None
    is_fake, is_read = labels == 1, np.isin(np.arange(len(labels)), read)
    intervals = {"precision": proportion_interval(is_fake[read], groups[read])}
    if is_fake.any():
        intervals["recall"] = proportion_interval(is_read[is_fake], groups[is_fake])
    return TopKMetrics(
        posts=len(read),
        fakes=is_fake[read].sum(),
        precision=is_fake[read].mean(),
        recall=is_read[is_fake].mean() if is_fake.any() else None,
        threshold=scores[read[-1]],
        intervals=intervals,
    )


def proportion_interval(outcomes: NDArray[np.bool_], groups: NDArray[Any]) -> Interval:
    """Return Wilson's 95% interval, at Kish's effective sample size for these groups.

    Unlike a bootstrap, it stays wide where a few outcomes all agree.
    """
    sizes = np.unique(groups, return_counts=True)[1]
    trials = sizes.sum() ** 2 / (sizes**2).sum()
    successes = outcomes.mean() * trials
    low = 1 - wilson_upper_bound(trials - successes, trials, 0.975)
    return Interval(low=max(low, 0), high=min(wilson_upper_bound(successes, trials, 0.975), 1))


def reliability(labels: NDArray[Any], p_fake: NDArray[Any]) -> list[tuple[float, float, int]]:
    """Return the reliability curve: mean probability, share of fakes and count, for each non-empty bin of ten."""
    bins = np.minimum(p_fake * 10, 9).astype(int)
    members = (bins == each for each in np.unique(bins))
    return [(float(p_fake[inside].mean()), float(labels[inside].mean()), int(inside.sum())) for inside in members]


def calibration_error(labels: NDArray[Any], p_fake: NDArray[Any]) -> float | None:
    if not len(labels):
        return None
    return sum(abs(said - observed) * count for said, observed, count in reliability(labels, p_fake)) / len(labels)


def bootstrap(labels: NDArray[Any], p_fake: NDArray[Any], groups: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """Bootstrap each metric over groups, with 1,000 resamples, since near-duplicates are not independent.

    The resamples depend on the posts alone, so two models' results are paired and can be subtracted.
    """
    rng = np.random.default_rng(0)
    groups = np.unique(groups, return_inverse=True)[1]
    count = groups.max() + 1
    ranks = np.unique(p_fake, return_inverse=True)[1]
    cells = 2 * labels.astype(int) + (p_fake >= 0.5)
    draws = []
    for _ in range(1000):
        weights = np.bincount(rng.integers(count, size=count), minlength=count)[groups]
        real, fake = (np.bincount(ranks, weights * (labels == label)) for label in (0, 1))
        if real.any() and fake.any():
            tn, fp, fn, tp = np.bincount(cells, weights, minlength=4)
            auc = fake @ (real.cumsum() - real / 2) / (real.sum() * fake.sum())
            f1 = 2 * tp / (2 * tp + fp + fn), 2 * tn / (2 * tn + fp + fn)
            as_fake = tp / max(tp + fp, 1), tp / (tp + fn), f1[0]
            found, read = fake[::-1].cumsum(), (fake + real)[::-1].cumsum()
            average_precision = fake[::-1] @ (found / read.clip(1)) / fake.sum()
            as_real = tn / max(tn + fn, 1), tn / (tn + fp), f1[1]
            draws.append(((tp + tn) / weights.sum(), sum(f1) / 2, auc, average_precision, *as_fake, *as_real))
    return dict(zip((*HEADLINE, *PER_CLASS), np.array(draws).T, strict=True))


def interval(draws: NDArray[np.float64]) -> Interval:
    return Interval(low=np.quantile(draws, 0.025), high=np.quantile(draws, 0.975))


def paired_differences(
    labels: NDArray[Any], ours: NDArray[Any], theirs: NDArray[Any], groups: NDArray[Any]
) -> dict[str, Interval]:
    """Return the 95% interval of `ours` minus `theirs` for each headline metric, from a paired bootstrap."""
    our_draws, their_draws = bootstrap(labels, ours, groups), bootstrap(labels, theirs, groups)
    return {metric: interval(our_draws[metric] - their_draws[metric]) for metric in HEADLINE}


def measure_posts(posts: Any) -> ClassificationMetrics:
    """Measure a table with the columns `label` and `p_fake`."""
    return measure(posts["label"].to_numpy(), posts["p_fake"].to_numpy())
