"""A verdict is a promise about the feed that is scored, and a sample of that feed teaches what is ordinary."""

import json
import random
import shutil

import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from eanbs import Detector
from eanbs.bundle import Manifest
from eanbs.config import Nightly, Params, Source
from eanbs.copies.texts import claim_hashes
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.demo import invent_text, write_posts
from eanbs.evaluation.bundles import evaluate_bundles
from eanbs.operations import gate
from eanbs.operations.checks import check_drift
from eanbs.operations.releases import Releases
from eanbs.preprocessing.text.words import written_words
from eanbs.scoring.batch import score_file
from eanbs.scoring.fit_check import FitCheck
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.sources.snapshot import take_snapshot
from eanbs.training import baselines
from eanbs.verdicts import BINS, ScoreHistograms
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file, runner
from tests import desks
from tests.edits import EDITS
from tests.helpers import build, change, picture, run_stages, text_posts, write_table

HOAX = "Officials secretly confirmed that the tap water in the whole northern district has been poisoned since Monday"


def distinct(count):
    rng = random.Random(0)
    return [rng.randbytes(30).hex() for _ in range(count)]


def problem(flagged, others, picture=None):
    check = FitCheck(0.02, 0.85)
    for texts, pictures, verdict in ((flagged, picture, "fake"), (others, None, "review")):
        check.add(pa.table({"claim": claim_hashes(texts, [pictures] * len(texts)), "verdict": [verdict] * len(texts)}))
    return check.problem()


def test_too_many_flagged_claims_are_a_poor_fit_but_chance_and_a_viral_fake_are_not():
    texts = distinct(1500)
    assert "30 of 530 distinct posts" in problem(texts[:30], texts[1000:])
    assert not problem(texts[:16], texts[1000:])
    assert not problem(texts[:1], [])
    assert not problem([f"RT @user{n}: {HOAX} wow {n} https://t.co/{n}" for n in range(900)], texts[1000:])
    assert not problem([f"{comment} {HOAX}" for comment in texts[:400]], texts[1000:])
    assert not problem([f"RT @user{n}: 5G causes the coronavirus" for n in range(100)], texts[1000:])
    assert not problem(texts[:900], texts[1000:], picture="one file")


@pytest.fixture
def overconfident(trained, tmp_path):
    """A bundle whose held-out posts were so many that they support `fake` at a share of 2%."""
    folder = shutil.copytree(trained.bundle, tmp_path / "bundle")
    manifest, ends = Manifest.load(folder), [1e5] * (BINS // 2)
    tally = ScoreHistograms(real=[1e3 * each for each in ends] + [0] * len(ends), fake=[0] * len(ends) + ends)
    manifest.policy.held_out = manifest.policy.familiar = {"text": tally}
    manifest.seal(folder)
    return folder


def test_a_table_is_withheld_whole_by_either_route_and_a_single_post_never(overconfident, tmp_path, caplog):
    rows = text_posts(600, seed=5)
    source, out = Source(path=str(write_table(tmp_path / "posts.csv", rows))), tmp_path / "scores.csv"
    score_file(source, Detector.load(overconfident, fake_share=0.02, lazy=True), str(out))
    scores, about = pl.read_csv(out), json.loads((tmp_path / "scores.csv.about.json").read_text())
    assert (set(scores["verdict"]), about["verdicts_withheld"]) == ({"review"}, True)
    assert "poor_fit" in scores["reason"]
    assert "does not fit these posts" in caplog.text

    detector = Detector.load(overconfident, fake_share=0.02)
    assert detector.predict_table(pl.DataFrame(rows))["verdict", "reason"].equals(scores["verdict", "reason"])
    streamed = list(detector.predict_many(rows))
    assert [score.p_fake for score in streamed] == pytest.approx(scores["p_fake"].to_list(), abs=1e-3)
    flagged = [row["text"] for row, score in zip(rows, streamed, strict=True) if score.verdict == "fake"]
    assert len(flagged) > 100
    assert {detector.predict(text).verdict for text in flagged[:50]} == {"fake"}


def test_a_job_says_when_no_post_can_be_fake_and_the_report_that_no_feed_was_tried(trained, posts, tmp_path, caplog):
    score_file(Source(path=str(posts)), Detector.load(trained.bundle, lazy=True), str(tmp_path / "scores.csv"))
    scores = pl.read_csv(tmp_path / "scores.csv")
    assert "fake" not in scores["verdict"]
    assert {"no_threshold", "unfamiliar"} <= set(scores["reason"])
    Detector.load(trained.bundle).predict("OMG")
    desks.add_posts([("new", "OMG")], tmp_path / "desk", trained.bundle)
    assert caplog.text.count("No post can get the verdict fake") == 1
    assert "trained without a usable sample of the feed" in trained.report.read_text()


def test_a_detector_names_the_words_that_raise_a_score(detector):
    text = "SHOCKING! floodwater unleashed sharks on the bridge"
    words = detector.explain(text)
    assert words
    assert all(detector.predict(text.replace(word, "")).p_fake < detector.predict(text).p_fake for word in words)
    assert detector.explain(None, picture(0)) == []
    text = "😀 地震地震 sharks http://t.co/x share"
    assert [text[slice(*span)] for span in written_words(text)][1:] == ["地震", "地震", "sharks", "share"]


def chatter(count, seed):
    """Ordinary posts, which are as breathless as the labelled fakes and can only be told by another word."""
    rng = random.Random(seed)
    return [{"id": f"f{seed}-{n}", "text": f"{invent_text(rng, 'flood', True)} 地 震 地"} for n in range(count)]


@pytest.fixture(scope="module")
def with_feed(trained, posts, networks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with_feed")
    whole = load_posts(trained).filter(pl.col("text") != "", split="test").drop_nulls("image").to_dicts()
    EDITS["mirrored"](Shards(trained.images).image(whole[0]["image"])).save(folder / "mirrored.png")
    picture(900).save(folder / "new.png")
    rows = [
        *chatter(120, seed=1),
        {"id": "copied picture", "text": "Look at that", "image": "mirrored.png"},
        {"id": "copied text", "text": f"RT @someone: {whole[1]['text']}"},
        {"id": "new picture", "text": "Look at this", "image": "new.png"},
        {"id": "nothing"},
        *({"id": "viral", "text": f"{HOAX} {n}"} for n in range(50)),
    ]
    settings = networks | {"feed": str(write_table(folder / "feed.csv", rows)), "nightly.min_groups": 5}
    return build(folder / "work", posts, settings)


def test_the_feed_has_one_post_of_each_group_no_copy_of_a_labelled_post_and_no_say_in_the_split(with_feed, trained):
    others = [id for id in pl.read_parquet(with_feed.feed)["id"] if not id.startswith("f1-")]
    assert sorted(others) == ["new picture", "viral"]
    for name in ("splits", "ledger"):
        assert pl.read_parquet(getattr(with_feed, name)).equals(pl.read_parquet(getattr(trained, name)))


def test_a_sample_of_the_feed_stops_false_alarms_and_is_in_the_report(with_feed, trained):
    texts = [row["text"] for row in text_posts(100, seed=9)[1::2] + chatter(50, seed=2)]

    def auc(workspace):
        scores = Detector.load(workspace.bundle).predict_many((text, None) for text in texts)
        return roc_auc_score([1] * 50 + [0] * 50, [score.p_fake for score in scores])

    assert auc(with_feed) > 0.9 > auc(trained)
    page, card = with_feed.report.read_text(), with_feed.model_card.read_text()
    measured = json.loads(with_feed.metrics.read_text())["feed"]["posts"]
    assert measured == len(pl.read_parquet(with_feed.feed).filter(split="test"))
    assert page.index("On the test split") < page.index(f"of {measured} held-out posts") < page.index("地 震 地")
    assert "地 震 地" not in card


def test_the_feed_that_a_model_learnt_from_is_no_drift(with_feed, trained, tmp_path):
    def problems(workspace, rows):
        source, out = Source(path=str(write_table(tmp_path / "day.csv", rows))), tmp_path / "scores.parquet"
        score_file(source, Detector.load(workspace.bundle, lazy=True), str(out))
        with take_snapshot(Reader(source, tmp_path, FOR_SCORING)) as posts:
            return check_drift(pl.read_parquet(out), posts, Manifest.load(workspace.bundle), Nightly()).problems

    assert problems(with_feed, chatter(120, seed=1)) == problems(with_feed, chatter(300, seed=2)) == []
    assert problems(trained, chatter(300, seed=2))
    assert problems(with_feed, text_posts(300, seed=4))


def test_the_gate_counts_the_feed_so_that_learning_from_it_is_no_loss(with_feed, trained, tmp_path):
    workspace = Workspace(shutil.copytree(with_feed.root, tmp_path / "work", symlinks=True))
    with Releases(
        trained := Workspace(shutil.copytree(trained.root, tmp_path / "old", symlinks=True))
    ).candidate() as old:
        Releases(trained).publish(old, None, {})
    shutil.copytree(trained.releases, workspace.releases, symlinks=True)
    evidence = json.loads(gate.release(workspace, Params.load(workspace.params)).record.read_text())
    assert evidence["unseen_feed_posts"] > 5
    assert evidence["auc"]["candidate"] > evidence["auc"]["current"]


def test_the_gate_refuses_a_model_that_only_tells_the_labelled_posts_from_the_feed(with_feed, tmp_path, monkeypatch):
    workspace, score = Workspace(shutil.copytree(with_feed.root, tmp_path / "work", symlinks=True)), gate._score
    monkeypatch.setattr(gate, "_score", lambda *job: score(*job).with_columns(p_fake=0.9 - job[1]["is_feed"] * 0.8))
    with pytest.raises(gate.Refused, match="majority class"):
        gate.release(workspace, Params.load(workspace.params))


def test_a_repost_of_a_short_labelled_text_is_a_copy(networks, tmp_path):
    rows = [*text_posts(60), {"id": "short", "text": "Garlic cures flu", "label": "fake"}]
    feed = [{"id": "repost", "text": "RT @a: garlic cures flu https://t.co/x"}, {"id": "other", "text": "Nice day"}]
    settings = networks | {"feed": str(write_table(tmp_path / "feed.csv", feed))}
    workspace = build(tmp_path / "work", write_table(tmp_path / "posts.csv", rows), settings, until="dedupe")
    assert pl.read_parquet(workspace.feed)["id"].to_list() == ["other"]


def test_an_inbox_gives_the_feed_from_its_latest_readable_days(scratch, caplog):
    change(scratch, {"nightly.feed_days": 2})
    write_table(scratch.root / "inbox/2030-01-29/posts.csv", chatter(5, seed=1))
    write_posts(scratch.root / "inbox/2030-01-30/posts.csv", 5, seed=8, labelled=False)
    write_table(scratch.root / "inbox/2030-01-31/posts.csv", [{"no": "posts"}])
    runner.refresh_sources(scratch)
    assert "2030-01-31 is left out" in caplog.text
    assert sum("recent_days/2030-01-30" in path for path in dvc_file.listed_data(scratch)) == 1
    shutil.rmtree(scratch.root / "inbox")  # The pipeline reads a copy, which outlives its day.
    runner.refresh_sources(scratch, new_sample=True)
    run_stages(scratch, "ingest", "dedupe")
    feed = pl.read_parquet(scratch.feed)
    assert (len(feed), feed["image"].count()) == (5, 5)


def test_evaluate_leaves_out_what_a_workspace_or_a_release_learnt(scratch, posts, tmp_path, caplog):
    with Releases(scratch).candidate() as candidate:
        Releases(scratch).publish(candidate, None, {})
    alone, test_posts = shutil.copytree(scratch.bundle, tmp_path / "alone"), len(pl.read_parquet(scratch.predictions))
    for bundle, measured in ((scratch.bundle, test_posts), (Releases(scratch).link, test_posts), (alone, 120)):
        result = evaluate_bundles(Source(path=str(posts)), [Detector.load(bundle, lazy=True)], tmp_path / "out")
        assert (result.posts, result.with_copies.posts) == (measured, 120)
        assert ("metrics are optimistic" in (tmp_path / "out/report.html").read_text()) == (bundle == alone)
    assert f"{120 - test_posts} posts are copies" in caplog.text

    table = write_table(tmp_path / "new.csv", [{"id": "again", "text": pl.read_csv(posts)["text"][0]}])
    board = desks.add(table, tmp_path / "desk", scratch.bundle, labelled=Releases(scratch).link)
    assert [each["about"] for each in desks.line_of(board, "again")["sightings"]] == ["text"]


def test_tfidf_reads_the_words_in_pictures():
    posts = pl.DataFrame(text_posts(80)).select(words="text", text=pl.lit("Look"), label=pl.col("label") == "fake")
    assert roc_auc_score(posts["label"][60:], baselines.tfidf(posts[:60], posts[60:])) > 0.9
