"""The image encoders run beside a text only where the real model needs them."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from eanbs import Detector
from eanbs.config import Source
from eanbs.runtime import Graph
from eanbs.scoring.batch import score_file
from eanbs.training import decisions
from tests import desks, screenshots
from tests.helpers import build, change, encoded, picture, run_stages, text_posts, write_table


def out_of_fold(count, from_picture):
    """A table whose texts show the label in part, and whose pictures add this much evidence to a little noise."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 2
    text = rng.normal(size=count) + 1.5 * labels
    both = text + 0.1 * rng.normal(size=count) + from_picture * labels
    posts = pl.DataFrame({"key": range(count), "group": range(count), "label": labels, "is_feed": False})
    return pl.concat(posts.with_columns(case=pl.lit(a), p_fake=expit(b)) for a, b in (("both", both), ("text", text)))


@pytest.mark.parametrize(
    ("count", "from_picture", "is_skipped"), [(3000, 0, True), (3000, 0.06, False), (60, 0, False)]
)
def test_pictures_are_skipped_only_if_that_surely_loses_under_the_limit(count, from_picture, is_skipped):
    gains = decisions.ablate_pictures(out_of_fold(count, from_picture))
    assert gains["posts"].auc - gains["posts"].auc_without < 0.015
    assert decisions.are_negligible(gains) == is_skipped


def test_an_easy_feed_hides_no_gain_and_pictures_stay_that_only_tell_fakes_from_the_feed():
    def is_skipped(from_picture, feed_as_text):
        feed = out_of_fold(9000, 0).with_columns(key=-1 - pl.col("key"), group=-1 - pl.col("group"), is_feed=True)
        p_fake = pl.when(case="text").then(feed_as_text).otherwise(0.0)
        table = pl.concat(
            [out_of_fold(3000, from_picture), feed.with_columns(label=0 * pl.col("label"), p_fake=p_fake)]
        )
        return decisions.are_negligible(decisions.ablate_pictures(table))

    assert (is_skipped(0, 0.0), is_skipped(0.06, 0.0), is_skipped(0, 0.5)) == (True, False, False)


def test_pictures_stay_on_a_few_posts_and_if_the_model_was_never_tried_without_them():
    for table in (out_of_fold(6, 0).with_columns(p_fake="label"), out_of_fold(3000, 0).filter(case="both")):
        assert not decisions.are_negligible(decisions.ablate_pictures(table))


@pytest.fixture
def ran(monkeypatch):
    """The names of the outputs that graphs compute."""
    names, run = [], Graph.run
    monkeypatch.setattr(Graph, "run", lambda graph, arrays: (names.extend(graph.shapes), run(graph, arrays))[1])
    return names


def test_the_text_tower_runs_only_beside_a_picture(detector, ran):
    detector.predict("A text that comes alone")
    assert "caption_embedding" not in ran
    assert detector.predict("A text that comes alone", picture(1)).agreement is not None
    assert "caption_embedding" in ran


def test_scoring_skips_the_encoders_that_training_left_out_and_says_so(scratch, ran, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(decisions, "are_negligible", lambda gains: True)
    run_stages(scratch, "train", "evaluate")  # The export holds the scorer and model.onnx to PyTorch.
    assert not list(scratch.bundle.glob("caption*"))
    assert "does not look at the picture" in scratch.model_card.read_text()
    detector = Detector.load(scratch.bundle, "cpu", fake_share=0.5)
    ran.clear()

    text, photo = "SHOCKING leaked sharks", encoded(picture(1))
    whole, alone, words, broken = detector.predict_many(
        [(text, photo), (text, None), (None, encoded(screenshots.tweet(text))), (text, b"not a picture")]
    )
    assert "regions" not in ran
    assert [each.status for each in (whole, alone, words, broken)] == ["ok", "no_image", "ok", "bad_image"]
    assert (whole.p_fake, whole.verdict, whole.agreement) == (pytest.approx(alone.p_fake), alone.verdict, None)
    assert detector.thresholds["both"] == detector.thresholds["text"]

    again, one, other = detector.predict_many([(text, photo), (None, photo), (None, encoded(picture(2)))])
    assert ran.count("regions") == 2
    assert again.p_fake == pytest.approx(whole.p_fake)
    assert one.p_fake != other.p_fake

    (tmp_path / "a.png").write_bytes(photo)
    picture(2).save(tmp_path / "b.png")
    table = write_table(
        tmp_path / "new.csv", [{"id": "whole", "text": text, "image": "a.png"}, {"id": "bare", "image": "b.png"}]
    )
    with caplog.at_level("INFO"):
        score_file(Source(path=str(table)), Detector.load(scratch.bundle, lazy=True), str(tmp_path / "scores.csv"))
    assert "did not look at the pictures of 1 " in caplog.text
    assert json.loads((tmp_path / "scores.csv.about.json").read_text())["pictures_beside_texts"] is False
    board = desks.add(table, tmp_path / "desk", scratch.bundle)
    said = ["has not looked" in " ".join(desks.card_of(board, id)["reasons"]) for id in ("whole", "bare")]
    assert said == [True, False]


def test_a_table_without_images_needs_no_image_encoder(tmp_path, networks):
    (no_weights := tmp_path / "no weights").mkdir()
    settings = networks | {"image.weights": str(no_weights)}
    workspace = build(tmp_path / "work", write_table(tmp_path / "posts.csv", text_posts(60)), settings, "export")
    assert not list(workspace.bundle.glob("image*"))
    score = Detector.load(workspace.bundle, "cpu").predict("OMG", picture(1))
    assert (score.status, score.agreement) == ("ok", None)


def test_all_encoders_keeps_the_pictures_and_their_agreement(scratch, monkeypatch):
    monkeypatch.setattr(decisions, "are_negligible", lambda gains: True)
    change(scratch, {"model.all_encoders": True})
    run_stages(scratch, "train", "train")
    assert json.loads(scratch.summary("train").read_text())["encoders"] == {"image": "always", "caption": "always"}
