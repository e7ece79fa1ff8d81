"""An encoder runs only where it may help."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import normalize

from eanbs import Detector
from eanbs.config import Params
from eanbs.metrics import Gain, Interval
from eanbs.model.features import Feature
from eanbs.runtime import Graph
from eanbs.training import worth
from eanbs.training.dataset import Dataset
from eanbs.training.stories import hold_out_stories
from tests import screenshots
from tests.helpers import build, change, encoded, picture, run_stages, text_posts, write_table

WIDTH = 16


def generated(trained, telling, count=1500, feed=0):
    """Posts whose text shows the label in part. `telling` names what else does."""
    rng, numbers = np.random.default_rng(0), np.arange(count + feed)
    labels = np.where(numbers < count, numbers % 2, 0)
    events, is_feed = numbers // 2 % 4, numbers >= count
    text, caption, image = rng.normal(size=(3, len(numbers), WIDTH))
    text[:, 0] += 1.5 * labels
    if telling == "picture":
        image[:, 0] += 2 * labels
    elif telling == "fit":
        image = np.where(labels[:, None], image, caption + image)
    elif telling == "caption":
        caption[:, 0] += 2 * labels
    elif telling == "picture of the feed":
        image[:, 0] += 2 * is_feed
    elif telling == "nothing, not even the text":
        text = rng.normal(size=text.shape)
    vectors = {
        Feature("text_vector", "text", WIDTH): text,
        Feature("caption_embedding", "text", WIDTH, aligned=True): normalize(caption),
        Feature("image_embedding", "image", WIDTH, aligned=True): normalize(image),
    }
    names = pl.Series(numbers).cast(pl.String)
    posts = pl.DataFrame({"label": labels, "is_feed": is_feed, "text_row": numbers + 1, "image_row": numbers + 1})
    posts = posts.with_columns(group=names, wording=names, picture=names, cleaned=pl.lit("a"))
    posts = posts.with_columns(event=pl.Series(events).cast(pl.String))
    features = {feature: np.concatenate([a[:1], a]).astype(np.float16) for feature, a in vectors.items()}
    return replace(Dataset.open(trained), posts=posts, features=features)


def decide(trained, dataset, **settings):
    _, stories = hold_out_stories(dataset.labelled())
    params = Params.load(trained.params).updated({f"model.{key}": value for key, value in settings.items()})
    return [each.runs for each in worth.weigh_encoders(dataset, stories, ["text", "image"], params)]


@pytest.mark.parametrize(
    ("telling", "image", "caption"),
    [
        ("nothing else", "picture_alone", "never"),
        ("picture", "always", "never"),
        ("fit", "always", "always"),
        ("caption", "picture_alone", "always"),
        ("nothing, not even the text", "always", "always"),
    ],
)
def test_an_encoder_stays_where_it_tells_the_label(trained, telling, image, caption):
    assert decide(trained, generated(trained, telling)) == [image, caption]


def test_an_encoder_stays_that_only_tells_fakes_from_the_feed(trained):
    assert decide(trained, generated(trained, "picture of the feed", feed=500))[0] == "always"


@pytest.mark.parametrize(
    ("count", "settings"), [(90, {}), (1500, {"all_encoders": True}), (1500, {"blend": False})], ids=str
)
def test_all_stay_on_thin_evidence_on_request_and_in_the_papers_model(trained, count, settings):
    assert decide(trained, generated(trained, "nothing else", count), **settings) == ["always", "always"]


def test_scoring_spares_the_encoders_that_training_left_out(scratch, monkeypatch):
    monkeypatch.setattr(worth, "_adds_nothing", lambda gains: True)
    run_stages(scratch, "train", "evaluate")  # The export holds the scorer and model.onnx to PyTorch.
    assert not list(scratch.bundle.glob("caption*"))
    assert "for a post without a text" in scratch.report.read_text()
    detector, ran, run = Detector.load(scratch.bundle, "cpu", fake_share=0.5), [], Graph.run
    monkeypatch.setattr(Graph, "run", lambda graph, arrays: (ran.extend(graph.shapes), run(graph, arrays))[1])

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


def test_a_text_only_bundle_holds_no_image_encoder_unless_it_is_asked_for(tmp_path, networks):
    workspace = build(tmp_path / "work", write_table(tmp_path / "posts.csv", text_posts(60)), networks, "export")
    assert not list(workspace.bundle.glob("image*"))
    score = Detector.load(workspace.bundle, "cpu").predict("OMG", picture(1))
    assert (score.status, score.agreement) == ("ok", None)
    change(workspace, {"model.all_encoders": True})
    run_stages(workspace, "train", "train")
    assert json.loads(workspace.summary("train").read_text())["encoders"] == {"image": "always", "caption": "always"}


def test_a_small_gain_counts_where_few_errors_are_left():
    def adds_nothing(auc_without):
        gain = Gain(auc=auc_without + 0.006, auc_without=auc_without, range=Interval(low=0.005, high=0.008))
        return worth._adds_nothing({"posts": gain})

    assert (adds_nothing(0.9), adds_nothing(0.993)) == (True, False)
