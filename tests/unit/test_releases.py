"""Releases, their gate, and rolling back."""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from eanbs import Detector, EanbsError
from eanbs.bundle import Manifest
from eanbs.config import Params
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.evaluation.summary import summarise
from eanbs.operations import gate
from eanbs.operations.releases import Releases
from tests.edits import EDITS
from tests.helpers import build, picture, text_posts, write_table
from tests.nights import publish


def test_a_release_is_whole_without_the_pipelines_outputs_and_rolls_back(scratch):
    releases = Releases(scratch)
    first, second, third = publish(scratch), publish(scratch), publish(scratch)
    shutil.rmtree(scratch.bundle)
    assert Detector.load(releases.link).predict("OMG").model == third.name[5:]
    assert not any(path.stat().st_mode & 0o222 for path in third.bundle.iterdir())
    assert [releases.roll_back(), releases.roll_back()] == [second, first]
    with pytest.raises(EanbsError, match="none to go back to"):
        releases.roll_back()
    (second.bundle / "head.weights").unlink()
    with pytest.raises(EanbsError, match="missing"):
        releases.roll_back(2)
    assert releases.current() == first
    assert releases.roll_back(3) == releases.current() == third


def test_a_rollback_stands_even_if_the_later_release_is_deleted(scratch):
    first = publish(scratch)
    with (scratch.bundle / "manifest.json").open("a") as file:
        file.write(" ")
    second = publish(scratch)
    Releases(scratch).roll_back()
    shutil.rmtree(second.folder)
    assert gate.release(scratch, Params.load(scratch.params)) == first
    assert publish(scratch).number == 3


def test_a_rollback_while_a_release_is_copied_stands(scratch, monkeypatch):
    first, _ = publish(scratch), publish(scratch)
    with (scratch.bundle / "manifest.json").open("a") as file:
        file.write(" ")
    copy = shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda *paths: (Releases(scratch).roll_back(1), copy(*paths))[1])
    monkeypatch.setattr(gate, "_judge", lambda *evidence: {})
    with pytest.raises(EanbsError, match="changed while the new model was judged"):
        gate.release(scratch, Params.load(scratch.params))
    assert Releases(scratch).current() == first


def test_too_few_posts_or_no_parity_is_a_refusal(scratch):
    with pytest.raises(gate.Refused, match=r"too few posts.*asks for 20"):
        gate.release(scratch, Params.load(scratch.params))
    scratch.summary("export").unlink()
    with pytest.raises(gate.Refused, match="parity"):
        gate.release(scratch, Params.load(scratch.params))
    assert Releases(scratch).all() == []


JUDGES = pl.DataFrame({"label": np.arange(400) % 2, "group": np.arange(400)}).with_columns(
    seen=False, familiar=True, verdict=pl.lit("review"), case=pl.lit("text"), image=pl.lit(None, pl.String)
)


def model_scores(seed, noise=0.0):
    """Models share most of their mistakes. `noise` adds more, which makes a model worse."""
    shared, worse = np.random.default_rng(0).normal(size=(2, 400))
    own = np.random.default_rng(seed).normal(size=400)
    return expit(JUDGES["label"].to_numpy() * 2 + shared + 0.2 * own + noise * worse)


def judged(candidate, current, earlier_loss=0.0, tfidf=None):
    """The gate's evidence, or the reason of its refusal."""
    rivals = {"current": current, "tfidf": model_scores(99, 3) if tfidf is None else tfidf, "majority": np.zeros(400)}
    try:
        return gate.compare(
            summarise(JUDGES.with_columns(p_fake=candidate, **rivals), list(rivals), 0.85, True), earlier_loss, {}
        )
    except gate.Refused as error:
        return str(error)


def test_the_gate_passes_an_equal_model_and_refuses_a_clearly_worse_one():
    equal = [
        judged(model_scores(seed), model_scores(seed + 10), tfidf=model_scores(seed + 20)) for seed in range(1, 11)
    ]
    assert sum(isinstance(each, dict) for each in equal) >= 8
    assert "clearly below the current" in judged(model_scores(1, noise=1), model_scores(2))
    assert "clearly below TF-IDF" in judged(model_scores(1, noise=1), model_scores(1, noise=1), tfidf=model_scores(2))
    assert "majority class" in judged(np.zeros(400), model_scores(2))


def test_small_losses_do_not_add_up_over_releases():
    best = current = model_scores(1)
    loss = 0.0
    for step in range(1, 16):
        candidate = model_scores(step + 1, noise=0.07 * step)
        if isinstance(evidence := judged(candidate, current, loss), dict):
            current, loss = candidate, evidence["loss"]
    assert roc_auc_score(JUDGES["label"], best) - roc_auc_score(JUDGES["label"], candidate) > 0.05
    assert roc_auc_score(JUDGES["label"], best) - roc_auc_score(JUDGES["label"], current) < 0.015


def test_a_refused_model_changes_nothing(scratch, monkeypatch):
    current = publish(scratch)
    scratch.bundle.joinpath("manifest.json").write_text(current.bundle.joinpath("manifest.json").read_text() + " ")
    score = gate._score

    def only_the_current_knows(detector, posts, shards):
        return score(detector, posts, shards).with_columns(
            p_fake=posts["label"] * float(detector.bundle == current.bundle)
        )

    monkeypatch.setattr(gate, "_score", only_the_current_knows)
    with pytest.raises(gate.Refused, match="majority class"):
        gate.release(scratch, Params.load(scratch.params).updated({"nightly.min_groups": 5}))
    assert Releases(scratch).all() == [current]


def test_copies_of_what_the_current_release_learnt_do_not_judge(scratch, networks, tmp_path):
    """The originals are no longer among the sources."""
    current, old, shards = publish(scratch), load_posts(scratch).drop_nulls("image"), Shards(scratch.images)
    old = old.filter(pl.col("text") != "").unique("group", maintain_order=True)
    train, val, test = (old.filter(split=name).row(0, named=True) for name in ("train", "val", "test"))
    rows = [row | {"split": "train"} for row in text_posts(30, seed=7)]
    cases = {
        "edited picture": (None, EDITS["captioned"](shards.image(train["image"]))),
        "validation picture": (None, shards.image(val["image"])),
        "reworded": (f"RT @someone: {train['text']} wow", picture(901)),
        "old test post": (test["text"], shards.image(test["image"])),
        "new": (None, picture(902)),
    }
    (data := tmp_path / "data").mkdir()
    for (id, (text, image)), other in zip(cases.items(), text_posts(5, seed=8), strict=True):
        image.save(data / f"{id}.jpg")
        rows.append({**other, "id": id, "text": text or other["text"], "image": f"{id}.jpg", "split": "test"})
    newer = build(tmp_path / "work", write_table(data / "posts.csv", rows), networks, until="split")
    assert set(gate.posts_new_to_both(load_posts(newer), newer, current)["id"]) == {
        "old test post",
        "new",
    }


def test_releases_share_unchanged_files_and_no_change_in_the_workspace_reaches_them(scratch):
    releases, name = Releases(scratch), "head.weights"
    published = []
    for _ in range(2):
        with releases.candidate() as candidate:
            published.append(releases.publish(candidate, releases.current(), {}))
    assert (published[0].bundle / name).samefile(published[1].bundle / name)
    (scratch.bundle / name).write_bytes(b"edited in place")
    shutil.rmtree(published[0].folder)
    Manifest.load(published[1].bundle).verify(published[1].bundle)
