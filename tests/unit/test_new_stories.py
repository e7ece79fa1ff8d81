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
from eanbs.scoring.batch import score_file
from eanbs.scoring.detector import Detector
from eanbs.training.dataset import Dataset
from eanbs.training.familiarity import familiarity_threshold, fit_familiarity
from eanbs.training.new_event import hold_out_events
from eanbs.training.ridge import fit_ridge, learn_block_weights
from tests.helpers import write_table

STRANGE = ["地震 地震 地震", "1 2 3 4 5 6 7 8 9", "🦈", "Землетрясение разрушило мост"]


def test_an_unfamiliar_post_goes_to_review_and_the_job_says_how_many_did(trained, posts, tmp_path, caplog):
    usual = pl.read_csv(posts).select("text", "image").drop_nulls().to_dicts()
    table = write_table(tmp_path / "posts.csv", [{"text": text} for text in STRANGE] + usual)
    with caplog.at_level("INFO"):
        score_file(
            Source(path=str(table), images=str(posts.parent)),
            Detector.load(trained.bundle, fake_share=0.5, lazy=True),
            str(tmp_path / "scores.csv"),
        )
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert scores["familiar"][: len(STRANGE)].to_list() == [False] * len(STRANGE)
    assert 0.65 < scores["familiar"][len(STRANGE) :].mean() < 0.95
    assert set(scores.filter(familiar=False)["verdict"]) == {"review"}
    assert set(scores["verdict"]) != {"review"}
    assert f"{len(scores.filter(familiar=False))} unfamiliar" in caplog.text
    assert f"{len(scores.filter(verdict='fake'))} fake" in caplog.text
    assert scores["reason"].is_null().equals(scores["verdict"] != "review", check_names=False)


def with_vectors(trained, vectors, middle=None, **columns):
    """A set of text posts with these vectors, each a group of its own."""
    numbers = np.arange(len(vectors))
    posts = pl.DataFrame({"text_row": numbers + 1, "group": numbers, "wording": numbers, **columns})
    named = {"text_vector": vectors} | ({} if middle is None else {"middle_layers": middle})
    features = {Feature(name, "text", a.shape[1]): np.concatenate([a[:1], a]).astype("f2") for name, a in named.items()}
    posts = posts.with_columns(cleaned=pl.lit("a"), image_row=0, is_feed=False)
    return replace(Dataset.open(trained), posts=posts, features=features)


def text_outputs(model, dataset):
    return torch.cat([model(inputs)["text"] for inputs in dataset.batches("cpu")]).numpy()


def test_the_cut_keeps_four_fifths_and_no_centre_gives_a_post_away(trained):
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(6, 64))
    spans = ((0, 4), (0, 4), (0, 4), (4, 6))
    old, held_out, later, other = (topics[rng.integers(*span, 600)] + rng.normal(size=(600, 64)) for span in spans)
    old[:3] = 20 * rng.normal(size=64) + rng.normal(size=(3, 64))  # Three posts that are like no others.
    familiarity, held_out = fit_familiarity(with_vectors(trained, old), ["text"]), with_vectors(trained, held_out)
    cut = familiarity_threshold(held_out.posts.with_columns(text_cosine=text_outputs(familiarity, held_out)), "text")
    assert (text_outputs(familiarity, with_vectors(trained, later)) >= cut).mean() == pytest.approx(0.8, abs=0.06)
    assert (text_outputs(familiarity, with_vectors(trained, other)) >= cut).mean() < 0.01
    units = torch.nn.functional.normalize(torch.tensor(old).float())
    assert (units @ familiarity.centres["text"].T).max() < 0.9


@pytest.mark.parametrize("telling", ["text_vector", "middle_layers", "quadratic"])
def test_the_ridge_regression_weighs_most_the_block_that_tells_the_label(trained, telling):
    last, middle = np.random.default_rng(0).normal(size=(2, 900, 16))
    evidence = {"text_vector": last[:, 0], "middle_layers": middle[:, 0], "quadratic": last[:, 0] * last[:, 1]}
    posts = with_vectors(trained, last, middle, label=(evidence[telling] > 0).astype(int))
    training, test = posts.where(pl.col("group") < 600), posts.where(pl.col("group") >= 600)
    weights = learn_block_weights(training, ["text"])
    assert max(evidence, key=weights["text"].get) == telling
    assert roc_auc_score(test.labels, text_outputs(fit_ridge(training, weights), test)) > 0.85


@pytest.mark.parametrize(
    ("blank", "method"), [([], "events"), (["event"], "period"), (["event", "created_at"], "topics")]
)
def test_a_story_is_an_event_or_else_the_latest_period_or_else_a_topic(trained, blank, method):
    dataset = Dataset.open(trained)
    posts = dataset.posts.with_columns(pl.when(False).then(name).alias(name) for name in blank)
    # Tiny networks cluster texts by their label, so the labels are mixed.
    chosen, stories = hold_out_events(replace(dataset, posts=posts.with_columns(pl.col("label").shuffle(0))))
    assert chosen == method
    assert stories
    for story in stories:
        training, held_out = (side.posts for side in story)
        assert not set(training["picture"].drop_nulls()) & set(held_out["picture"])
        if method == "events":
            assert not set(training["event"]) & set(held_out["event"])
        if method == "period":
            assert training["created_at"].max() < held_out["created_at"].min()


def test_the_report_leads_with_both_figures_and_names_its_model(trained, detector):
    metrics, page = json.loads(trained.metrics.read_text()), trained.report.read_text()
    predictions = pl.read_parquet(trained.predictions)
    assert metrics["like_training"]["auc"] == pytest.approx(roc_auc_score(predictions["label"], predictions["p_fake"]))
    assert metrics["verdicts"]["real"]["fakes"] == len(predictions.filter(verdict="real", label=1))
    first_table = page[page.index('<table class="outlook"') :].partition("</table>")[0]
    assert all(f"{metrics[name]['auc']:.3f}" in first_table for name in ("like_training", "new_event"))
    assert all(each in page for each in (detector.manifest.weights_revision, "posts.csv", "train.epochs: 12", " UTC"))
