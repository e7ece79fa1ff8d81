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
from eanbs.scoring.profile import SAMPLE, profile
from eanbs.sources.snapshot import Snapshot
from eanbs.sources.survey import Survey
from eanbs.sources.tables import is_table
from eanbs.verdicts import BINS, ScoreHistograms, expected_prevalence

_SCORE_EDGES = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
_SIGNIFICANCE = 0.001
_HAS_IMAGE = pl.col("status").is_in(["ok", "no_text"])
_DRIFTED = {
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
    if unread_files := survey.unread_files():
        problems.append(unread_files)
    if unread := next(
        (path for path in survey.reader.path.glob("*/**/*") if is_table(path) and path not in tables), None
    ):
        problems.append(f"{unread} was not scored: only tables directly in the day's folder are")
    return CheckResult(problems, {"ids": examples})


def check_images(scores: pl.DataFrame, survey: Survey, manifest: Manifest, limit: float) -> CheckResult:
    unusable = scores.drop_nulls("image_problem")
    share = len(unusable) / max(1, len(unusable) + len(scores.filter(_HAS_IMAGE)))
    problems = [f"{share:.0%} of the named images are unusable, over {limit:.0%}"] if share > limit else []
    if "image" in manifest.modalities and (no_column := survey.missing_image_column()):
        problems.append(no_column)
    if survey.linked_images and problems:
        problems.append(survey.describe_urls())
    details = {"share": share, "causes": count_values(unusable["image_problem"]), "ids": unusable["id"][:20].to_list()}
    return CheckResult(problems, details)


def check_drift(scores: pl.DataFrame, posts: Snapshot, manifest: Manifest, settings: Nightly) -> CheckResult:
    withheld = "poor_fit" in scores["reason"]
    step = len(scores) // SAMPLE + 1
    scores = scores.gather_every(step).with_columns(has_image=_HAS_IMAGE)
    texts = (row.text for row in islice(posts, 0, None, step))
    today = profile(zip(texts, scores["has_image"], strict=True))
    pairs: dict[str, tuple[Mapping[str, float], Mapping[str, float]]] = {
        name: (expected, today[name]) for name, expected in manifest.profile.items()
    }
    pairs["p_fake"] = _score_counts(scores.drop_nulls("p_fake"), manifest, expected_prevalence(settings.fake_share))
    problems = ["the verdicts are withheld, since more claims would be fake than nightly.fake_share allows"] * withheld
    # Feed posts that the model was trained on as negatives score lower than they did out of fold.
    has_feed = any(tally.feed for tally in manifest.policy.held_out.values())
    may_be_learnt = has_feed and _mean_bin(pairs["p_fake"][1]) < _mean_bin(pairs["p_fake"][0])
    details = {}
    for name, (expected, observed) in pairs.items():
        index, significant = stability_index(expected, observed)
        details[name] = {"index": round(index, 3), "expected": _shares(expected), "seen": _shares(observed)}
        if index > settings.max_drift and significant and not (name == "p_fake" and may_be_learnt):
            problems.append(f"{_largest_change(name, expected, observed)} (a stability index of {index:.2f})")
    return CheckResult(problems + [_REMEDY] * bool(problems), details)


def _largest_change(name: str, expected: Mapping[str, float], observed: Mapping[str, float]) -> str:
    """Describe the histogram bin whose share has grown most."""
    before, now = _shares(expected), _shares(observed)
    value = max(now, key=lambda each: now[each] - before.get(each, 0))
    posts = _DRIFTED[name].format(_MODALITIES.get(value, value))
    return f"{now[value]:.0%} of the {posts}, where the model expects {before.get(value, 0):.0%}"


def stability_index(expected: Mapping[str, float], observed: Mapping[str, float]) -> tuple[float, bool]:
    """Return the population stability index (PSI) of two histograms, and whether it is significant (chi-squared)."""
    names = sorted({name for counts in (expected, observed) for name, count in counts.items() if count})
    one, other = (np.array([counts.get(name, 0) for name in names], float) for counts in (expected, observed))
    if not one.any() or not other.any() or len(names) < 2:
        return 0.0, False
    # Smooth towards the pooled shares, so that an empty bin stays finite and a small sample alone is not drift.
    pooled = (one + other) / (one + other).sum()
    p, q = ((counts + pooled) / (counts.sum() + 1) for counts in (one, other))
    index = float(((p - q) * np.log(p / q)).sum())
    return index, bool(index > chi2.isf(_SIGNIFICANCE, len(names) - 1) * (1 / one.sum() + 1 / other.sum()))


def _score_counts(
    scores: pl.DataFrame, manifest: Manifest, fake_share: float
) -> tuple[dict[str, float], dict[str, float]]:
    """Return histograms of the held-out scores and the day's. The held-out one is reweighted to the day's case mix."""
    expected, observed, variance = np.zeros(len(_SCORE_EDGES) - 1), np.zeros(len(_SCORE_EDGES) - 1), 0.0
    for (status, has_image), posts in scores.group_by("status", "has_image"):
        case = case_of(status != "no_text", bool(has_image), manifest.modalities)
        if case and (tally := manifest.policy.held_out.get(case)):
            expected += len(posts) * _held_out_shares(tally, fake_share)
            observed += np.histogram(posts["p_fake"].to_numpy(), _SCORE_EDGES)[0]
            variance += len(posts) ** 2 / sum(tally.feed or tally.real + tally.fake)
    expected *= expected.sum() / (variance or 1)  # It then sums to the mixture's effective sample size.
    names = [f"from {edge}" for edge in _SCORE_EDGES[:-1]]
    return dict(zip(names, expected.tolist(), strict=True)), dict(zip(names, observed.tolist(), strict=True))


def _mean_bin(counts: Mapping[str, float]) -> float:
    return sum(at * count for at, count in enumerate(counts.values())) / max(sum(counts.values()), 1)


def _held_out_shares(tally: ScoreHistograms, fake_share: float) -> np.ndarray:
    edges = np.rint(_SCORE_EDGES[:-1] * BINS).astype(int)
    real, fake = (np.add.reduceat(each, edges) for each in (tally.real, tally.fake))
    if tally.feed:  # The feed sample already has the natural prevalence of fakes, so it needs no reweighting.
        return np.add.reduceat(tally.feed, edges) / sum(tally.feed)
    if real.any() and fake.any():
        real, fake = (1 - fake_share) * real / real.sum(), fake_share * fake / fake.sum()
    return (real + fake) / (real + fake).sum()


def _shares(counts: Mapping[str, float]) -> dict[str, float]:
    return {name: round(count / sum(counts.values()), 3) for name, count in counts.items() if count}
