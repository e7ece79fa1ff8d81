"""A released bundle keeps its scores, a released desk its cards and marks, and a released index its matches."""

import json
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from PIL import ImageOps

from eanbs import Detector
from eanbs.config import Source
from eanbs.desk.adding.recovery import recover
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.work.board import Board
from eanbs.fact_checks.job import match_file
from eanbs.preprocessing.images.decoding import decode
from eanbs.scoring.batch import score_file
from eanbs_export.index import build_index
from tests import desks
from tests.helpers import write_table
from tests.released.stored import FORMATS, assert_pinned, describe_desk, unpack

BUNDLES = ["work/releases/current", "paper-bundle"]


@pytest.fixture(scope="module", params=FORMATS)
def stored(request, tmp_path_factory):
    return request.param, unpack(request.param, tmp_path_factory.mktemp("stored"))


@pytest.fixture(params=FORMATS[1:])
def folder(request, tmp_path):
    """A release that had a desk and an index, which a test may change."""
    return unpack(request.param, tmp_path)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_a_released_bundle_gives_its_pinned_scores(stored, bundle, tmp_path):
    name, folder = stored
    detector = Detector.load(folder / bundle, "cpu", "fp32", lazy=True)
    score_file(Source(path=str(folder / "feed/posts.jsonl")), detector, str(tmp_path / "scores.jsonl"))
    assert_pinned(tmp_path / "scores.jsonl", name, bundle)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_its_variants_still_pass_their_probes(stored, precision):
    _, folder = stored
    texts = pl.read_ndjson(folder / "feed/posts.jsonl")["text"].unique(maintain_order=True)
    posts = [(text, folder / "feed/plain.jpg") for text in texts]
    full, lower = (Detector.load(folder / BUNDLES[0], "cpu", each).predict_many(posts) for each in ("fp32", precision))
    assert [score.p_fake for score in lower] == pytest.approx([score.p_fake for score in full], abs=0.03)


@pytest.mark.parametrize("share", [None, 0.02])
def test_its_real_verdict_misses_few_fakes_whatever_share_is_stated(stored, share):
    name, folder = stored
    detector = Detector.load(folder / BUNDLES[0], "cpu", "fp32", share)
    for case, tally in detector.manifest.policy.held_out.items():
        cleared = tally.fake[: round((detector.thresholds[case].real_below or 0) * len(tally.fake))]
        assert sum(cleared) <= 0.1 * sum(tally.fake)
    assert (detector.predict("OMG").familiar is None) == (name == "format1")


def test_a_released_desk_has_its_cards_and_marks(folder):
    cards = describe_desk(board := Board(Desk(folder / "queue")))
    assert cards == json.loads((folder / "cards.json").read_text())
    assert cards["disputed"]
    stored = {row["id"]: row["label"] for row in pl.read_ndjson(folder / "queue/marks.jsonl").to_dicts()}
    assert desks.labels(board) == stored
    assert all(card["lines"][0]["ticked"] for card in desks.cards(board))


@pytest.mark.parametrize("lost", ["marks.sqlite", "posts.sqlite"])
def test_a_released_desk_that_lost_a_database_is_recovered(folder, lost):
    stored = dict(pl.read_ndjson(folder / "queue/marks.jsonl")["id", "label"].rows())
    (folder / "queue" / lost).unlink()
    recover(folder / "queue", lambda: Tools.of(Detector.load(folder / BUNDLES[0], lazy=True), None))
    assert desks.labels(Board(Desk(folder / "queue"))) == stored


def test_a_released_desks_posts_keep_their_marks_when_they_are_added_again(folder):
    before = desks.labels(board := Board(Desk(folder / "queue")))
    count = board.db.execute("SELECT count(*) FROM posts").fetchone()[0]
    board = desks.add(folder / "queue/marks.jsonl", folder / "queue", (folder / BUNDLES[0]).resolve())
    assert (desks.labels(board), board.db.execute("SELECT count(*) FROM posts").fetchone()[0]) == (before, count)


def test_a_released_desk_and_release_know_a_copy_of_their_pictures_even_if_one_is_lost(folder):
    with closing(sqlite3.connect(folder / "queue/posts.sqlite")) as db:
        query = "SELECT files ->> 0 FROM items JOIN posts ON item = items.id WHERE posts.id < 'p2' ORDER BY posts.id"
        marked, lost = (folder / "queue/images" / key for (key,) in db.execute(query))
    lost.unlink()
    ImageOps.mirror(decode(marked.read_bytes())).save(folder / "mirrored.png")
    table = write_table(folder / "new.csv", [{"id": "new", "text": "Look at this", "image": "mirrored.png"}])
    release = (folder / BUNDLES[0]).resolve()
    line = desks.line_of(desks.add(table, folder / "queue", release, labelled=release.parent), "new")
    assert [marked["marks"][-1]["label"] for marked in line["marked_pictures"]] == ["real"]
    assert line["sightings"][0]["about"] == "picture"


def test_a_released_desk_knows_a_copy_of_its_texts(folder):
    with closing(sqlite3.connect(folder / "queue/posts.sqlite")) as db:
        claim, text = db.execute("SELECT id, text FROM items WHERE id = claim ORDER BY length(text) DESC").fetchone()
    table = write_table(folder / "new.csv", [{"id": "new", "text": f"{text} wow"}])
    board = desks.add(table, folder / "queue", (folder / BUNDLES[0]).resolve())
    assert board.db.execute("SELECT claim FROM items ORDER BY id DESC").fetchone()[0] == claim


def assert_pinned_matches(folder):
    match_file(Source(path=str(folder / "feed/posts.jsonl")), folder / "index", str(folder / "now.jsonl"))
    now, pinned = (pl.read_ndjson(folder / name) for name in ("now.jsonl", "matches.jsonl"))
    # Each release ranks by its own coefficients, so only the order of the sure matches is pinned.
    about = ["id", "fact_check", "rating", "url"]
    assert sorted(now[about].rows()) == sorted(pinned[about].rows())
    sure = pinned.filter("same_claim").select(*about, "rank")
    assert len(sure.join(now, on=sure.columns)) == len(sure) > 0


def test_a_released_index_gives_its_matches_before_and_after_its_upgrade(folder):
    assert_pinned_matches(folder)
    assert "unchecked" in pl.read_ndjson(folder / "now.jsonl")["differs"]
    build_index(
        [write_table(folder / "again.csv", [{"id": "check-2", "claim": "北京发生地震", "rating": "False"}])],
        folder / "index",
    )
    assert json.loads((folder / "index/index.json").read_text())["format_version"] == 2
    assert not [*folder.glob("index/*fp16*"), *folder.glob("index/*.parquet")]
    assert_pinned_matches(folder)
    assert pl.read_ndjson(folder / "now.jsonl")["same_claim"].any()
