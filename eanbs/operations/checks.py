"""Data quality and drift checks on a scored day."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import great_expectations.expectations as expect
import numpy as np
import polars as pl
from scipy.stats import chi2

from eanbs.bundle import Manifest
from eanbs.config import Nightly
from eanbs.curation.expectations import ExpectationRunner, Rule
from eanbs.curation.ledger import count_values
from eanbs.post import case_of
from eanbs.scoring.profile import PROFILE_POSTS, profile
from eanbs.sources.snapshot import Snapshot
from eanbs.sources.survey import Survey
from eanbs.sources.tables import is_table
from eanbs.verdicts import BINS, ScoreHistograms, expected_prevalence

_SCORE_EDGES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
_SIGNIFICANCE = 0.001
_HAS_IMAGE = pl.col("status").is_in(["ok", "no_text"])
_DRIFT_TEMPLATES = {
    "modalities": "posts have {}",
    "text_length": "texts have a length in the band {} characters",
    "script": "texts are in the script {}",
    "p_fake": "scores lie in the band {}",
}
_MODALITIES = {"both": "a text and an image", "text": "only a text", "image": "only an image"}
_REMEDY = (
    "look at this day's export first. If the feed itself has changed, learn from the latest days with "
    "`eanbs release --new-sample`, and label some of the new posts"
)


@dataclass(frozen=True)
class CheckResult:
    problems: list[str]
    details: dict[str, Any]


def check_input(scores: pl.DataFrame, survey: Survey) -> CheckResult:
    """Check that a day's ids are usable, that its posts have content, and that none of its tables was ignored."""
    ids = scores.select("id")
    rules: list[Rule] = [
        ("ids are blank", ids, expect.ExpectColumnValuesToMatchRegex(column="id", regex=r"\S")),
        ("over 5% of the posts share an id", ids, expect.ExpectColumnValuesToBeUnique(column="id", mostly=0.95)),
        (
            "over 5% of the posts have nothing to score",
            scores,
            expect.ExpectColumnValuesToNotBeInSet(column="status", value_set=["unscorable"], mostly=0.95),
        ),
    ]
    problems, examples = ExpectationRunner().failures(rules)
    if survey.rounded_ids:
        problems.append("a spreadsheet rounded ids")
    tables = set(survey.reader.tables)
    if message := survey.unread_files():
        problems.append(message)
    nested = [path for path in survey.reader.path.glob("*/**/*") if is_table(path) and path not in tables]
    if nested:
        problems.append(f"{nested[0]} was not scored: tables in subfolders are ignored")
    return CheckResult(problems, {"ids": examples})


def check_images(scores: pl.DataFrame, survey: Survey, manifest: Manifest, limit: float) -> CheckResult:
    unusable = scores.drop_nulls("image_problem")
    share = len(unusable) / max(1, len(unusable) + len(scores.filter(_HAS_IMAGE)))
    problems = [f"{share:.0%} of the referenced images are unusable (limit: {limit:.0%})"] if share > limit else []
    if "image" in manifest.modalities and (no_column := survey.missing_image_column()):
        problems.append(no_column)
    if survey.linked_images and problems:
        problems.append(survey.describe_urls())
    details = {"share": share, "causes": count_values(unusable["image_problem"]), "ids": unusable["id"][:20].to_list()}
    return CheckResult(problems, details)


def check_drift(scores: pl.DataFrame, posts: Snapshot, manifest: Manifest, settings: Nightly) -> CheckResult:
    """Compare a day's scores and inputs with those of the model's held-out posts."""
    problems = []
    if "poor_fit" in scores["reason"]:  # Set by `FitCheck`.
        problems.append("the verdicts are withheld, since more claims would be fake than nightly.fake_share allows")
    step = len(scores) // PROFILE_POSTS + 1
    scores = scores.gather_every(step).with_columns(has_image=_HAS_IMAGE)
    texts = (row.text for row in islice(posts, 0, None, step))
    today = profile(zip(texts, scores["has_image"], strict=True))
    pairs: dict[str, tuple[Mapping[str, float], Mapping[str, float]]] = {
        name: (expected, today[name]) for name, expected in manifest.profile.items()
    }
    pairs["p_fake"] = _score_counts(scores.drop_nulls("p_fake"), manifest, expected_prevalence(settings.fake_share))
    # Feed posts that the model was trained on as negatives score lower than they did out of fold.
    has_feed = any(histograms.feed for histograms in manifest.policy.held_out.values())
    expected_scores, observed_scores = pairs["p_fake"]
    is_explained_by_training = has_feed and _mean_bin(observed_scores) < _mean_bin(expected_scores)
    details = {}
    for name, (expected, observed) in pairs.items():
        index, significant = stability_index(expected, observed)
        details[name] = {"index": round(index, 3), "expected": _shares(expected), "seen": _shares(observed)}
        if index > settings.max_drift and significant and not (name == "p_fake" and is_explained_by_training):
            problems.append(f"{_largest_change(name, expected, observed)} (a stability index of {index:.2f})")
    return CheckResult([*problems, _REMEDY] if problems else [], details)


def _largest_change(name: str, expected: Mapping[str, float], observed: Mapping[str, float]) -> str:
    """Describe the histogram bin whose share has grown most."""
    before, now = _shares(expected), _shares(observed)
    value = max(now, key=lambda each: now[each] - before.get(each, 0))
    posts = _DRIFT_TEMPLATES[name].format(_MODALITIES.get(value, value))
    return f"{now[value]:.0%} of the {posts}, where the model expects {before.get(value, 0):.0%}"


def stability_index(expected: Mapping[str, float], observed: Mapping[str, float]) -> tuple[float, bool]:
    """Return the population stability index (PSI) of two histograms, and whether it is significant (chi-squared)."""
    names = sorted({name for counts in (expected, observed) for name, count in counts.items() if count})
    reference, today = (np.array([counts.get(name, 0) for name in names], float) for counts in (expected, observed))
    if not reference.any() or not today.any() or len(names) < 2:
        return 0.0, False
    # Smooth towards the pooled shares, so that an empty bin stays finite and a small sample alone is not drift.
    pooled = (reference + today) / (reference + today).sum()
    p, q = ((counts + pooled) / (counts.sum() + 1) for counts in (reference, today))
    index = float(((p - q) * np.log(p / q)).sum())
    # Without drift, the PSI of samples of n and m posts is about χ² · (1 / n + 1 / m).
    return index, bool(index > chi2.isf(_SIGNIFICANCE, len(names) - 1) * (1 / reference.sum() + 1 / today.sum()))


def _score_counts(
    scores: pl.DataFrame, manifest: Manifest, fake_share: float
) -> tuple[dict[str, float], dict[str, float]]:
    """Return histograms of the held-out scores and the day's. The held-out one is reweighted to the day's case mix."""
    expected, observed, variance = np.zeros(len(_SCORE_EDGES) - 1), np.zeros(len(_SCORE_EDGES) - 1), 0.0
    for (status, has_image), posts in scores.group_by("status", "has_image"):
        case = case_of(status != "no_text", bool(has_image), manifest.modalities)
        if case and (histograms := manifest.policy.held_out.get(case)):
            expected += len(posts) * _held_out_shares(histograms, fake_share)
            observed += np.histogram(posts["p_fake"].to_numpy(), _SCORE_EDGES)[0]
            reference_posts = sum(histograms.feed) or sum(histograms.real) + sum(histograms.fake)
            variance += len(posts) ** 2 / reference_posts
    expected *= expected.sum() / (variance or 1)  # It then sums to the effective sample size, (Σn)² / Σ(n² / m).
    names = [f"from {edge}" for edge in _SCORE_EDGES[:-1]]
    return dict(zip(names, expected.tolist(), strict=True)), dict(zip(names, observed.tolist(), strict=True))


def _mean_bin(counts: Mapping[str, float]) -> float:
    return sum(position * count for position, count in enumerate(counts.values())) / max(sum(counts.values()), 1)


def _held_out_shares(histograms: ScoreHistograms, fake_share: float) -> np.ndarray:
    edges = np.rint(_SCORE_EDGES[:-1] * BINS).astype(int)
    real, fake = (np.add.reduceat(each, edges) for each in (histograms.real, histograms.fake))
    if histograms.feed:  # The feed sample already has the natural prevalence of fakes, so it needs no reweighting.
        return np.add.reduceat(histograms.feed, edges) / sum(histograms.feed)
    if real.any() and fake.any():
        real, fake = (1 - fake_share) * real / real.sum(), fake_share * fake / fake.sum()
    return (real + fake) / (real + fake).sum()


def _shares(counts: Mapping[str, float]) -> dict[str, float]:
    return {name: round(count / sum(counts.values()), 3) for name, count in counts.items() if count}
