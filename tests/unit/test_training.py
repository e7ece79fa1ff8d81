import json

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import log_loss, roc_auc_score

from eanbs import EanbsError
from eanbs.config import Params
from eanbs.curation.folds import assign_folds, sample_weights
from eanbs.metrics.classification import measure
from eanbs.model.predictor import Predictor, weights_revision
from eanbs.model.ridge import BUCKETS, token_ngrams
from eanbs.post import CASES
from eanbs.training.dataset import Dataset
from eanbs.training.decisions import fit_stacker
from eanbs.training.initial_state import InitialState, find_events
from eanbs.training.loop import predict
from eanbs.training.record import TrainingRecord, out_of_fold_posts
from tests.helpers import change, run_stages


def weights(workspace):
    return (workspace.model / "weights.safetensors").read_bytes()


def test_the_model_learns_and_its_metrics_are_those_of_its_predictions(trained):
    predictions, metrics = pl.read_parquet(trained.predictions), json.loads(trained.metrics.read_text())
    assert sorted(predictions["id"]) == sorted(pl.read_parquet(trained.splits).filter(split="test")["id"])
    assert metrics["auc"] == pytest.approx(roc_auc_score(predictions["label"], predictions["p_fake"]))
    assert metrics["auc"] > 0.7


def test_auc_comes_from_scores_not_from_verdicts():
    result = measure(np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.3, 0.9]))
    assert (result.auc, result.accuracy) == (1.0, 0.75)
    assert dict(result.fake) == pytest.approx({"precision": 1.0, "recall": 0.5, "f1": 2 / 3})


def test_one_seed_gives_one_model_and_the_test_split_has_no_say(trained, scratch):
    splits = pl.read_parquet(scratch.splits)
    splits.filter(pl.col("split") != "test").write_parquet(scratch.splits)
    run_stages(scratch, "train", "train")
    assert weights(scratch) == weights(trained)
    change(scratch, {"seed": 1})
    run_stages(scratch, "train", "train")
    assert weights(scratch) != weights(trained)


def test_the_optimiser_follows_the_papers_schedule(trained):
    history, settings = pl.read_csv(trained.loss), Params.load(trained.params).train
    expected = settings.learning_rate / (1 + 10 * history["epoch"].to_numpy() / settings.epochs) ** 0.75
    np.testing.assert_allclose(history["learning_rate"], expected)


def test_the_papers_training_keeps_the_best_validation_epoch(scratch):
    paper = {"train.folds": 1, "model.blend": False, "train.hide_modality": 0}
    change(scratch, paper | {"train.learning_rate": 0.01, "train.epochs": 50, "train.patience": 2})
    run_stages(scratch, "train", "train")
    losses = pl.read_csv(scratch.loss)["val_loss"]
    validation, predictor = Dataset.open(scratch).in_split("val"), Predictor.load(scratch.model)
    assert len(losses) == losses.arg_min() + 3
    assert log_loss(validation.labels, predict(predictor, validation)) == pytest.approx(losses.min(), abs=1e-4)
    assert list(TrainingRecord.load(scratch.model).policy.held_out) == ["both"]
    assert predictor.ridge is None
    assert "middle_layers" not in {feature.name for feature in predictor.features}


def test_each_post_is_held_out_once_with_its_group(trained):
    posts = Dataset.open(trained).posts.filter(pl.col("split") != "test")
    folded = posts.with_columns(fold=assign_folds(posts, Params.load(trained.params).updated({"train.folds": 3})))
    assert folded.group_by("group").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert folded.group_by("fold").agg(pl.mean("label"))["label"].to_list() == pytest.approx(
        [posts["label"].mean()] * 3, abs=0.1
    )
    tally = TrainingRecord.load(trained.model).policy.held_out["text"]
    assert sum(tally.real + tally.fake) == pytest.approx(
        sample_weights(posts.filter(pl.col("text_row") > 0)).sum(), abs=0.1
    )


def test_a_post_with_a_copy_in_another_fold_does_not_calibrate(scratch):
    """One text is posted so often that its posts lie in many groups."""
    rows = pl.read_parquet(scratch.grouped)
    viral = rows["key"].unique(maintain_order=True).head(30).implode()
    rows.with_columns(
        wording=pl.when(pl.col("key").is_in(viral)).then(pl.lit("viral")).otherwise("wording")
    ).write_parquet(scratch.grouped)
    run_stages(scratch, "train", "train")
    held_out = out_of_fold_posts(scratch.model)
    assert len(held_out) > 50
    assert not held_out["key"].is_in(viral).any()


@pytest.mark.parametrize("other", ["noise", "opposite"])
def test_the_stacker_calibrates_and_ignores_a_useless_model(other):
    logits, noise, draws = np.random.default_rng(0).normal(size=(3, 20_000))
    rows = pl.DataFrame({"label": norm.cdf(draws) < expit(logits - 1), "group": range(20_000), "ridge": logits / 8})
    stacker = fit_stacker(rows.with_columns(network=noise - logits * (other == "opposite")))
    assert (stacker.network, stacker.ridge / 8, stacker.bias) == pytest.approx((0, 1, -1), abs=0.06)
    assert stacker.network > 0


@pytest.mark.parametrize("case", CASES)
def test_the_ridge_regression_learns_by_itself(trained, case):
    test, ridge = Dataset.open(trained).in_split("test").only(case), Predictor.load(trained.model).ridge
    assert roc_auc_score(test.labels, ridge(next(test.batches("cpu")))[case]) > 0.7


def test_an_ngram_counts_once_and_padding_not_at_all():
    def shares_by_bucket(ids, mask):
        inputs = {"input_ids": torch.tensor([ids]), "attention_mask": torch.tensor([mask]), "text_mask": torch.ones(1)}
        buckets, shares = (each[0].numpy() for each in token_ngrams(inputs))
        return np.bincount(buckets, shares, BUCKETS)

    alone = shares_by_bucket([2, 7, 7, 7, 3], [1] * 5)
    # Three tokens, the pairs 2 7, 7 7 and 7 3, and the first token with itself.
    assert alone[alone > 0] == pytest.approx([1] * 7)
    assert (shares_by_bucket([2, 7, 7, 7, 3, 7, 0], [1] * 5 + [0] * 2) == alone).all()


def test_with_shuffled_labels_the_page_says_that_the_model_is_not_useful(scratch):
    splits = pl.read_parquet(scratch.splits)
    splits.with_columns(pl.col("label").shuffle(0).over("split")).write_parquet(scratch.splits)
    run_stages(scratch, "train", "evaluate")
    assert "The model is not useful" in scratch.report.read_text()


def test_a_loss_that_is_not_finite_stops_training(scratch):
    change(scratch, {"train.learning_rate": 1e30})
    with pytest.raises(EanbsError, match=r"Lower train\.learning_rate"):
        run_stages(scratch, "train", "train")
    assert not scratch.model.exists()


@pytest.mark.parametrize("embeddings", ["word2vec", "encoder"])
def test_the_vocabulary_is_the_training_posts(trained, embeddings):
    dataset = Dataset.open(trained)
    few = dataset.where(pl.col("key") == dataset.posts.filter(pl.col("text_row") > 0)["key"][0])
    state = InitialState.learn(few, Params.load(trained.params).updated({"model.embeddings": embeddings}))
    assert set(state.tokens.tolist()) == set(dataset.preprocessor.tokenizer().encode(few.posts["cleaned"][0]).ids)


def test_events_come_from_the_column_or_from_clusters(trained):
    dataset = Dataset.open(trained)
    assert len(set(find_events(dataset, 0))) == 5
    unnamed = Dataset(dataset.posts.with_columns(event=None), dataset.features, dataset.preprocessor, dataset.folder)
    assert len(set(find_events(unnamed, 0))) == 10


def test_training_needs_no_cache(trained, scratch, monkeypatch, tmp_path):
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path / "none"))
    run_stages(scratch, "train", "train")
    assert weights_revision(scratch.model) == weights_revision(trained.model)
    assert not (tmp_path / "none").exists()
