import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from eanbs import EanbsError
from eanbs.evaluation.summary import conclude
from eanbs.metrics.classification import bootstrap, calibration_error, interval
from eanbs.metrics.records import Interval
from eanbs.post import CASES
from eanbs.preprocessing.text.ngrams import ngram_ids
from eanbs.verdicts import Policy, ScoreHistograms, Thresholds


def feed(count, share, seed, distance=3.0):
    """Labels, and the probabilities of a model that is calibrated for half fakes."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < share).astype(int)
    evidence = rng.normal(size=count) + distance * (labels - 0.5)
    return labels, 1 / (1 + np.exp(-distance * evidence))


def policy(labels, p_fake, precision=0.95, **options):
    return Policy(
        precision=precision, held_out={"both": ScoreHistograms.count(labels, p_fake, np.ones(len(labels)))}, **options
    )


def precision_of(thresholds, verdict, labels, p_fake):
    given = np.array([thresholds.verdict(each) == verdict for each in p_fake])
    return (labels[given] == (verdict == "fake")).mean()


@pytest.mark.parametrize("verdict", ["fake", "real"])
def test_a_verdict_has_its_precision_on_new_posts(verdict):
    thresholds = policy(*feed(5000, 0.5, 0)).thresholds(0.5)["both"]
    assert 0.945 < precision_of(thresholds, verdict, *feed(50_000, 0.5, 1)) < 0.97
    assert thresholds.verdict(0.5) == "review"


def test_a_stated_share_keeps_the_precision_where_fakes_are_rare_and_without_a_feed_one_is_needed():
    held_out, rare = policy(*feed(20_000, 0.5, 0), precision=0.85), feed(100_000, 0.02, 1)
    assert precision_of(held_out.thresholds(0.5)["both"], "fake", *rare) < 0.3
    assert precision_of(held_out.thresholds(0.02)["both"], "fake", *rare) > 0.85
    assert held_out.thresholds()["both"].fake_from is None
    assert "until you state the share" in held_out.why_no_fake(None)


def test_the_precision_of_fake_holds_as_often_as_the_confidence_says():
    labels, p_fake = feed(400_000, 0.3, 1000)

    def share_kept(confidence):
        found = (policy(*feed(600, 0.5, seed), confidence=confidence).thresholds(0.3) for seed in range(200))
        thresholds = [each["both"].fake_from for each in found if each["both"].fake_from]
        assert len(thresholds) > 100
        return 1 - sum(labels[p_fake >= each].mean() < 0.95 for each in thresholds) / 200

    assert share_kept(0.95) >= 0.93
    assert share_kept(0.55) < 0.8


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
def test_real_clears_no_more_fakes_than_its_quantile(share):
    labels, p_fake = feed(20_000, share, 0, distance=1.5)
    real_below = policy(labels, p_fake, precision=0.7, max_missed=0.05).thresholds(share)["both"].real_below
    assert 0.04 < (p_fake[labels == 1] < real_below).mean() <= 0.05


@pytest.mark.parametrize("share", [0.001, 0.02, 0.4, 0.6, 0.99])
def test_no_verdict_reaches_a_post_that_is_more_likely_the_opposite(share):
    thresholds = policy(*feed(20_000, 0.5, 0, distance=5), precision=0.85).thresholds(share)["both"]
    # At this share, a post with this score is as likely fake as real.
    assert (thresholds.real_below or 0) - 0.01 <= 1 - share <= (thresholds.fake_from or 1) + 0.01


def test_too_few_posts_a_useless_model_or_an_untrained_case_support_no_verdict():
    assert policy(np.array([0, 0, 1, 1]), np.array([0, 0, 1.0, 1.0])).thresholds(0.5)["both"] == Thresholds()
    labels, p_fake = feed(5000, 0.5, 0)
    assert policy(np.roll(labels, 1), p_fake).thresholds(0.5)["both"] == Thresholds()
    assert policy(labels, p_fake).thresholds(0.5)["text"].verdict(1.0) == "review"


def with_feed(labelled, ordinary, **options):
    labels, p_fake = labelled
    is_feed = np.repeat([False, True], [len(labels), len(ordinary)])
    tally = ScoreHistograms.count(
        np.pad(labels, (0, len(ordinary))), np.append(p_fake, ordinary), np.ones(len(is_feed)), is_feed
    )
    return Policy(precision=0.85, held_out={"both": tally}, **options)


def test_the_feed_is_the_negatives_and_a_few_of_its_posts_vouch_for_nothing():
    few, many = feed(300, 0.5, 0, distance=4), feed(20_000, 0.5, 0)
    ordinary = feed(4000, 0, 1, distance=4)[1]
    assert policy(*few, 0.85).why_no_fake(0.02).startswith("No post can get the verdict fake")
    assert with_feed(few, ordinary).why_no_fake(None) is None
    assert all(with_feed(many, ordinary[:15]).why_no_fake(share) for share in (None, 0.02, 0.3))
    # This model takes a fifth of the ordinary posts for fakes.
    assert policy(*many, 0.85).why_no_fake(0.02) is None
    assert with_feed(many, feed(4000, 0.2, 1)[1]).why_no_fake(0.02)


def test_real_clears_no_more_of_the_feed_than_its_limit():
    ordinary = feed(4000, 0, 1, distance=1.5)[1]
    real_below = with_feed(feed(5000, 0.5, 0, distance=1.5), ordinary, clearable=0.2).thresholds()["both"].real_below
    assert 0.18 < (ordinary < real_below).mean() <= 0.2


def test_the_quantile_never_moves_real_to_where_it_is_imprecise():
    for seed in range(100):
        labels, p_fake = feed(300, 0.5, seed, distance=1.5)
        if real_below := policy(labels, p_fake, 0.85, max_missed=0.02).thresholds(0.5)["both"].real_below:
            assert (p_fake < real_below).sum() > 15
            assert labels[p_fake < real_below].mean() < 0.15


def test_an_easy_feed_does_not_excuse_false_positives_among_the_labelled_posts():
    thresholds = with_feed(feed(5000, 0.5, 0, distance=1.5), np.zeros(4000)).thresholds(0.5)["both"]
    assert precision_of(thresholds, "fake", *feed(50_000, 0.5, 1, distance=1.5)) > 0.83


def test_thresholds_fit_the_familiar_posts_and_a_picture_alone_gets_one_only_from_a_model_of_pictures():
    labels, p_fake = feed(5000, 0.5, 0)
    good, bad = (ScoreHistograms.count(each, p_fake, np.ones(5000)) for each in (labels, np.roll(labels, 1)))
    fitted = Policy(precision=0.85, held_out=dict.fromkeys(CASES, good), familiar={"text": bad})
    assert [each == Thresholds() for each in fitted.thresholds(0.5).values()] == [False, True, True]
    assert fitted.reason("image", 0.01, Thresholds()) == "picture_alone"
    assert Policy(precision=0.85, held_out={"image": good}).thresholds(0.5)["image"].fake_from


def test_a_share_in_percent_is_refused():
    with pytest.raises(EanbsError, match="between 0 and 1"):
        policy(*feed(100, 0.5, 0)).thresholds(2)


def test_calibration_error_tells_calibrated_from_not():
    labels, p_fake = feed(20_000, 0.5, 0)
    assert calibration_error(labels, p_fake) < 0.01
    assert calibration_error(labels, p_fake / 2) == pytest.approx(0.25, abs=0.01)


def test_copies_do_not_narrow_an_interval():
    labels, p_fake = feed(200, 0.4, 0, distance=1)
    once = bootstrap(labels, p_fake, np.arange(200))
    copied = bootstrap(labels.repeat(10), p_fake.repeat(10), np.arange(200).repeat(10))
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
    paired_differences = [
        {metric: Interval(low=low, high=low + 0.05) for metric in ("auc", "macro_f1")}
        for low in (over_majority, over_tfidf)
    ]
    assert conclude(*paired_differences, groups_per_label=30) == expected
    assert conclude(*paired_differences, groups_per_label=2) in ("too_few", "not_useful")
    assert conclude(*paired_differences, groups_per_label=30, is_less_accurate=True) in ("only_ranks", "not_useful")


def test_ngram_buckets_are_pinned_and_ignore_the_batch():
    """Stored bundles hold a coefficient for each bucket."""
    expected = [215198, 194425, 178767, 178174, 164442, 111900, 91171, 43798, 9125]
    assert ngram_ids(["Ab"]).tolist() == [expected]
    assert np.trim_zeros(ngram_ids(["ab", "地震 and more"])[0]).tolist() == expected
