"""A model says what it does not know, and its report says what to expect of a new story."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

from eanbs.config import Source
from eanbs.model.features import Feature
from eanbs.model.predictor import Predictor
from eanbs.scoring.batch import score_file
from eanbs.scoring.scorer import Scorer
from eanbs.training.blend import NewStorySettings
from eanbs.training.dataset import Dataset
from eanbs.training.familiarity import fit_familiarity
from eanbs.training.loop import predict
from eanbs.training.new_story import choose_settings
from eanbs.training.ridge import Ridge
from eanbs.training.stories import hold_out_stories
from tests.helpers import write_table

STRANGE = ["地震 地震 地震", "1 2 3 4 5 6 7 8 9", "🦈", "Землетрясение разрушило мост"]


def test_an_unfamiliar_post_goes_to_review_and_the_job_says_how_many_did(trained, posts, tmp_path, caplog):
    usual = pl.read_csv(posts)["text"].drop_nulls().to_list()
    table = write_table(tmp_path / "posts.csv", [{"text": text} for text in STRANGE + usual])
    with caplog.at_level("INFO"):
        score_file(Source(path=str(table)), Scorer.of(trained.bundle, fake_share=0.5), str(tmp_path / "scores.csv"))
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert scores["familiar"][: len(STRANGE)].to_list() == [False] * len(STRANGE)
    assert 0.65 < scores["familiar"][len(STRANGE) :].mean() < 0.95
    assert set(scores.filter(familiar=False)["verdict"]) == {"review"}
    assert set(scores["verdict"]) != {"review"}
    assert f"{len(scores.filter(familiar=False))} unfamiliar" in caplog.text
    assert f"{len(scores.filter(verdict='fake'))} fake" in caplog.text
    assert scores["reason"].is_null().equals(scores["verdict"] != "review", check_names=False)


def with_vectors(trained, vectors, **columns):
    """A set of text posts with these vectors, each a group of its own."""
    numbers = np.arange(len(vectors))
    posts = pl.DataFrame({"text_row": numbers + 1, "group": numbers, "wording": numbers, **columns})
    stored = np.concatenate([vectors[:1], vectors]).astype(np.float16)
    features = {Feature("text_vector", "text", vectors.shape[1]): stored}
    return replace(Dataset.open(trained), posts=posts.with_columns(cleaned=pl.lit("a"), image_row=0), features=features)


def test_the_cut_keeps_four_fifths_and_no_centre_gives_a_post_away(trained):
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(6, 64))
    old, later, other = (
        topics[rng.integers(*span, 600)] + rng.normal(size=(600, 64)) for span in ((0, 4), (0, 4), (4, 6))
    )
    old[:3] = 20 * rng.normal(size=64) + rng.normal(size=(3, 64))  # Three posts that are like no others.
    familiarity = fit_familiarity(with_vectors(trained, old), ["text"])
    assert (predict(familiarity, with_vectors(trained, later)) >= 0).mean() == pytest.approx(0.8, abs=0.06)
    assert (predict(familiarity, with_vectors(trained, other)) >= 0).mean() < 0.01
    units = torch.nn.functional.normalize(torch.tensor(old).float())
    assert (units @ familiarity.modalities["text"].centres.T).max() < 0.9


def test_learning_within_events_ignores_what_only_tells_the_event(trained):
    rng, events = np.random.default_rng(0), np.arange(800) % 2
    labels = (rng.random(800) < 0.1 + 0.8 * events).astype(int)
    vectors = rng.normal(size=(800, 8))
    vectors[:, 0] += 5 * events
    vectors[:, 1] += labels
    ridge = Ridge(with_vectors(trained, vectors, label=labels, event=events.astype(str)))
    usual, within = (ridge.solve(10, each).coefficients[0] for each in (False, True))
    assert usual[0] > usual[1] > 0
    assert abs(within[0]) < within[1] / 2


@pytest.mark.parametrize(
    ("blank", "method"), [([], "events"), (["event"], "period"), (["event", "created_at"], "topics")]
)
def test_a_story_is_an_event_or_else_the_latest_period_or_else_a_topic(trained, blank, method):
    dataset = Dataset.open(trained)
    posts = dataset.posts.with_columns(pl.when(False).then(name).alias(name) for name in blank)
    # Tiny networks cluster texts by their label, so the labels are mixed.
    chosen, stories = hold_out_stories(replace(dataset, posts=posts.with_columns(pl.col("label").shuffle(0))))
    assert chosen == method
    assert stories
    for story in stories:
        training, held_out = story.training.posts, story.held_out.posts
        assert not set(training["picture"].drop_nulls()) & set(held_out["picture"])
        if method == "events":
            assert not set(training["event"]) & set(held_out["event"])
        if method == "period":
            assert training["created_at"].max() < held_out["created_at"].min()


def test_the_safe_settings_are_left_only_beyond_the_stories_noise():
    safe, other = NewStorySettings(), NewStorySettings(ngram_weight=1)

    def chosen(*gains):
        return choose_settings([{other: 0.7 + gain, safe: 0.7} for gain in gains])

    assert chosen(0.2, -0.03, 0.01, 0.02) == chosen(0.1, 0.1) == safe
    assert chosen(0.03, 0.02, 0.04, 0.03) == other


def test_the_networks_take_part_for_a_new_story(trained):
    assert (Predictor.load(trained.model).weights[:, 1, 0] > 0).all()


def test_the_report_leads_with_both_figures_and_names_its_model(trained, detector):
    metrics, page = json.loads(trained.metrics.read_text()), trained.report.read_text()
    predictions = pl.read_parquet(trained.predictions)
    assert metrics["like_training"]["auc"] == pytest.approx(roc_auc_score(predictions["label"], predictions["p_fake"]))
    assert metrics["verdicts"]["real"]["fakes"] == len(predictions.filter(verdict="real", label=1))
    first_table = page[page.index('<table class="outlook"') :].partition("</table>")[0]
    assert all(f"{metrics[name]['auc']:.3f}" in first_table for name in ("like_training", "new_event"))
    assert all(each in page for each in (detector.manifest.weights_revision, "posts.csv", "train.epochs: 12", " UTC"))
