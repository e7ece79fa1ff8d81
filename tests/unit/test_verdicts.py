import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from eanbs import EanbsError
from eanbs.evaluation.measures import calibration_error, interval, resample
from eanbs.evaluation.summary import conclude
from eanbs.metrics import Interval
from eanbs.preprocessing.ngrams import ngram_ids
from eanbs.verdicts import Policy, Tally, Thresholds


def feed(count, share, seed, distance=3.0):
    """Labels, and the probabilities of a model that is calibrated for half fakes."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < share).astype(int)
    evidence = rng.normal(size=count) + distance * (labels - 0.5)
    return labels, 1 / (1 + np.exp(-distance * evidence))


def policy(labels, p_fake, precision=0.95):
    return Policy(precision=precision, held_out={"both": Tally.count(labels, p_fake, np.ones(len(labels)))})


def precision_of(thresholds, verdict, labels, p_fake):
    given = np.array([thresholds.verdict(each) == verdict for each in p_fake])
    return (labels[given] == (verdict == "fake")).mean()


@pytest.mark.parametrize("verdict", ["fake", "real"])
def test_a_verdict_has_its_precision_on_new_posts(verdict):
    thresholds = policy(*feed(5000, 0.5, 0)).thresholds()["both"]
    assert 0.945 < precision_of(thresholds, verdict, *feed(50_000, 0.5, 1)) < 0.97
    assert thresholds.verdict(0.5) == "review"


def test_the_stated_share_restores_the_precision_in_a_feed_with_few_fakes():
    held_out, rare = policy(*feed(20_000, 0.5, 0), precision=0.85), feed(100_000, 0.02, 1)
    assert precision_of(held_out.thresholds()["both"], "fake", *rare) < 0.3
    assert precision_of(held_out.thresholds(0.02)["both"], "fake", *rare) > 0.83


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
def test_real_clears_at_most_a_tenth_of_the_fakes(share):
    labels, p_fake = feed(20_000, share, 0, distance=1.5)
    real_below = policy(labels, p_fake, precision=0.7).thresholds()["both"].real_below
    assert 0.09 < (p_fake[labels == 1] < real_below).mean() <= 0.1


@pytest.mark.parametrize("share", [0.001, 0.02, 0.4, 0.6, 0.99])
def test_a_stated_share_loosens_no_verdict(share):
    held_out = policy(*feed(5000, 0.5, 0), precision=0.85)
    usual, stated = held_out.thresholds()["both"], held_out.thresholds(share)["both"]
    assert {(usual.verdict(p), stated.verdict(p)) for p in np.linspace(0, 1, 500) if stated.verdict(p) != "review"} <= {
        ("fake", "fake"),
        ("real", "real"),
    }


def test_too_few_posts_a_useless_model_or_an_untrained_case_support_no_verdict():
    assert policy(np.array([0, 0, 1, 1]), np.array([0, 0, 1.0, 1.0])).thresholds()["both"] == Thresholds()
    labels, p_fake = feed(5000, 0.5, 0)
    assert policy(np.roll(labels, 1), p_fake).thresholds()["both"] == Thresholds()
    assert policy(labels, p_fake).thresholds()["text"].verdict(1.0) == "review"


def test_a_share_in_percent_is_refused():
    with pytest.raises(EanbsError, match="between 0 and 1"):
        policy(*feed(100, 0.5, 0)).thresholds(2)


def test_calibration_error_tells_calibrated_from_not():
    labels, p_fake = feed(20_000, 0.5, 0)
    assert calibration_error(labels, p_fake) < 0.01
    assert calibration_error(labels, p_fake / 2) == pytest.approx(0.25, abs=0.01)


def test_copies_do_not_narrow_an_interval():
    labels, p_fake = feed(200, 0.4, 0, distance=1)
    once = resample(labels, p_fake, np.arange(200))
    copied = resample(labels.repeat(10), p_fake.repeat(10), np.arange(200).repeat(10))
    assert dict(interval(copied["auc"])) == pytest.approx(dict(interval(once["auc"])))
    assert once["auc"].mean() == pytest.approx(roc_auc_score(labels, p_fake), abs=0.005)
    assert once["macro_f1"].mean() == pytest.approx(f1_score(labels, p_fake >= 0.5, average="macro"), abs=0.005)


@pytest.mark.parametrize(
    ("over_majority", "over_tfidf", "expected"),
    [
        (0.1, 0.01, "beats_tfidf"),
        (0.1, -0.01, "level_with_tfidf"),
        (0.1, -0.1, "below_tfidf"),
        (-0.01, 0.1, "not_useful"),
    ],
)
def test_the_conclusion_needs_a_lead_beyond_the_noise(over_majority, over_tfidf, expected):
    leads = (
        {metric: Interval(low=low, high=low + 0.05) for metric in ("auc", "macro_f1")}
        for low in (over_majority, over_tfidf)
    )
    leads = list(leads)
    assert conclude(*leads, fewest_groups=30) == expected
    assert conclude(*leads, fewest_groups=2) in ("too_few", "not_useful")


def test_ngram_buckets_are_pinned_and_ignore_the_batch():
    """Stored bundles hold a coefficient for each bucket."""
    expected = [215198, 194425, 178767, 178174, 164442, 111900, 91171, 43798, 9125]
    assert ngram_ids(["Ab"]).tolist() == [expected]
    assert np.trim_zeros(ngram_ids(["ab", "地震 and more"])[0]).tolist() == expected
