"""Awkward paths, third labels, too few fakes, and the rarer shapes of platforms' exports."""

import json
import re
import sqlite3
from pathlib import Path

import polars as pl
import pytest

import eanbs
from eanbs import EanbsError
from eanbs.config import Source
from eanbs.desk.adding.recovery import recover
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.marks_table import MarksTable
from eanbs.scoring.detector import Detector
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs_orchestration import creation
from tests import desks
from tests.helpers import build, run_stages, text_posts, write_table

PICTURES = ["https://img.example/1.jpg", "https://img.example/2.jpg"]
MEDIA = {"m1": {"s": {"u": PICTURES[0]}}, "smile": {"t": "emoji", "s": {"u": "https://img.example/smile.png"}}}
REDDIT = {"subreddit": "news", "created_utc": 1896084000, "id": "a", "title": "Look", "selftext": "", "score": -4}
PARENT = {"title": "A bridge fell", "media_metadata": MEDIA, "gallery_data": {"items": [{"media_id": "m1"}]}}
COMMIT = {"did": "did:plc:a", "seq": 1, "collection": "app.bsky.feed.post", "rkey": "k", "record": {"text": "Look"}}
TELEGRAM = {"id": 1, "type": "message", "date": "2020-03-14T09:30:00", "from": "A reader", "from_id": 41}
APIFY = {"caption": "Look", "shortCode": "C", "displayUrl": PICTURES[0]}


def test_a_folder_may_have_any_name(networks, tmp_path):
    folder = tmp_path / "work [2027] {a} *? #1 50% a=b"
    workspace = build(folder / "work", write_table(folder / "posts.csv", text_posts(60)), networks)
    assert json.loads(workspace.metrics.read_text())["posts"] > 0


def test_a_third_label_is_refused_with_its_remedy_or_left_out(tmp_path):
    table = write_table(tmp_path / "a.csv", [*text_posts(4), {"id": "m", "text": "So so", "label": "Mixture"}])
    with pytest.raises(EanbsError, match=r"'Mixture'.*--skip VALUE"):
        creation.create(tmp_path / "work", [Source(path=str(table))], "small", {})
    workspace = creation.create(tmp_path / "work", [Source(path=str(table), skip=["mixture"])], "small", {})
    run_stages(workspace, "ingest", "ingest")
    assert pl.read_parquet(workspace.rows).drop_nulls("reason")["id", "reason"].rows() == [("m", "skipped_label")]


def test_two_fakes_are_called_too_few(networks, tmp_path):
    rows = [row | {"label": "fake" if number < 2 else "real"} for number, row in enumerate(text_posts(62))]
    with pytest.raises(EanbsError, match=r"the fakes are too few\. There are 2 among"):
        build(tmp_path / "work", write_table(tmp_path / "a.csv", rows), networks, until="validate")


@pytest.mark.parametrize(
    ("document", "text", "pictures"),
    [
        (REDDIT | {"crosspost_parent_list": [PARENT]}, "Look\nA bridge fell", PICTURES[:1]),
        (REDDIT | {"media_metadata": MEDIA}, "Look", PICTURES[:1]),
        ({"$type": "message", "payload": COMMIT}, "Look", []),
        ({"messages": [TELEGRAM | {"text": [{"type": "bold", "text": "Lo"}, "ok"]}]}, "Look", []),
        (APIFY | {"images/0": PICTURES[0], "images/1": PICTURES[1], "images/2": ""}, "Look", PICTURES),
    ],
)
def test_an_export_gives_its_whole_post(tmp_path, document, text, pictures):
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    (row,) = reader = Reader(Source(path=str(path)), Path(), FOR_REVIEW)
    assert (row.text, re.findall(r'https[^"]+', row.cells["image"]), reader.report.notes) == (text, pictures, {})


def test_metas_default_fields_get_their_cause(tmp_path):
    post = {
        "id": "9",
        "creation_time": "2030-01-31T10:00:00",
        "multimedia": [{"type": "photo"}],
        "post_owner": {"id": "5"},
    }
    (path := tmp_path / "a.json").write_text(json.dumps({"data": [post]}))
    list(reader := Reader(Source(path=str(path)), Path(), FOR_REVIEW))
    assert "Ask Meta for the fields text" in next(iter(reader.report.notes))


def test_no_query_needs_a_newer_sqlite_than_the_desk_asks_for(add, monkeypatch):
    newer = re.compile("->>|DROP COLUMN|ON CONFLICT DO|RETURNING")
    assert [path.name for path in Path(eanbs.__file__).parent.rglob("*.py") if newer.search(path.read_text())] == []
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(EanbsError, match=r"needs SQLite 3\.32"):
        add(("a", "Fire"))


def test_a_recovered_post_keeps_its_reach_and_its_day(add, trained):
    desks.mark(board := add({"id": "a", "text": "Fire", "shares": "2K"}, day="2030-01-02"), "Ana", "fake", "a")
    MarksTable(board.desk, board.db).update()
    board.db.close()
    (board.desk.folder / "posts.sqlite").unlink()
    recover(board.desk.folder, lambda: Tools.of(Detector.load(trained.bundle, lazy=True), None))
    with board.desk.opened() as db:
        assert tuple(db.execute("SELECT reach, day FROM posts").fetchone()) == (2000, "2030-01-02")
