"""A forgotten post leaves no byte behind, an old one expires, and no other post or mark is touched."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Nightly
from eanbs.desk.adding import addition
from eanbs.desk.storage.forgetting import expire_posts
from eanbs.desk.storage.marks import Step
from eanbs.operations import traces
from eanbs.operations.day import Day, add_day_to_desk, score_day
from eanbs.operations.forgetting import forget
from eanbs.operations.releases import Releases
from eanbs.operations.status import describe, describe_disk
from eanbs.sources.forgotten import ForgetRequest, Forgotten
from eanbs.storage.hashing import digest
from eanbs.workspace import Workspace
from tests import desks, screenshots
from tests.desks import ids_of, labels, mark
from tests.helpers import build, picture, run_stages, text_posts, write_table
from tests.nights import publish
from tests.released.stored import FORMATS, unpack
from tests.searching import files_with

NAME = "Quillfeather"
SAID = f"Marta {NAME} was seen taking the sandbags from the school last night"


def test_a_desk_forgets_a_post_and_keeps_its_copy(add, trained, tmp_path, monkeypatch):
    bundle = shutil.copytree(trained.bundle, tmp_path / "bundle")  # A loaded bundle keeps the cache that it had.
    add = partial(add, bundle=bundle)
    monkeypatch.setenv("EANBS_CACHE", str(tmp_path / "cache"))
    screenshots.tweet(SAID).save(tmp_path / "shot.png")
    posts = [
        ("text", SAID),
        ("shot", "Look", "shot.png|a.png"),
        ("copy", SAID.replace(NAME, "Q")),
        ("kept", "Calm", "a.png"),
    ]
    mark(board := add(*posts), "Ana", "fake", "text", "shot", note=f"{NAME} denies it")
    mark(board, "Ana", "real", "copy", "kept")
    places, picture_bytes = [tmp_path / "desk", tmp_path / "cache"], (tmp_path / "shot.png").read_bytes()
    assert all(files_with(NAME, [place]) for place in places)
    for _ in range(2):
        forget([tmp_path / "desk"], ForgetRequest({"text", "shot"}))
        assert files_with(NAME, places) == files_with(picture_bytes, places) == []
        board = add(*posts, ("new", "More", "mirror.png"))
        assert labels(board) == {"copy": "real", "kept": "real"}
    assert desks.line_of(board, "new")["marked_pictures"]
    assert [len(desks.search(board, query)) for query in ("sandbags", NAME)] == [1, 0]
    assert files_with(NAME, places) == []


def test_an_id_that_names_two_posts_or_none_is_refused_and_words_choose_one(add, tmp_path):
    add(("row-1", "One"))
    board = add(("row-1", "Another"))
    with pytest.raises(EanbsError, match="2 different posts: 'Another'; 'One'"):
        forget([tmp_path / "desk"], ForgetRequest({"row-1"}))
    with pytest.raises(EanbsError, match="No post has the id 'row-l'"):
        forget([tmp_path / "desk"], ForgetRequest({"row-l"}))
    forget([tmp_path / "desk"], ForgetRequest({"row-1"}, "One"))
    board = add(("row-1", "A third"), ("row-1", "One"), ("row-2", "One"))
    assert [ids_of(desks.card(board, card=card)) for card in desks.search(board, "one")] == [[["row-2"]]]
    assert [len(desks.search(board, query)) for query in ("third", "another")] == [1, 1]


@pytest.mark.parametrize(
    ("before", "after", "returns"), [("a.png", "gone.png", 0), ("gone.png", "a.png", 0), ("a.png", "b.png", 1)]
)
def test_a_picture_without_a_text_stays_forgotten_when_it_is_fetched_or_deleted(add, tmp_path, before, after, returns):
    add(("7", "", before))
    forget([tmp_path / "desk"], ForgetRequest({"7"}))
    assert len(desks.search(add(("7", "", after)), "7")) == returns


def test_what_0_4_forgot_stays_forgotten(tmp_path):
    parts = [("id", "1900000000000000101"), ("text", SAID), ("post", SAID, "")]
    (tmp_path / "forgotten.txt").write_text("".join(f"{digest(json.dumps(each).encode())}\n" for each in parts))
    posts = [("1900000000000000101", "Edited"), ("3", SAID), ("1900000000000000102", SAID)]
    assert [Forgotten(tmp_path).has(id, text, []) for id, text in posts] == [True, True, False]


@pytest.mark.parametrize("seed", range(6))
def test_one_post_leaves_a_desk_and_every_other_post_mark_and_score_stays(add, tmp_path, seed):
    rng, texts, expires = random.Random(seed), [row["text"] for row in text_posts(4, seed)], seed % 2
    screenshots.tweet(SAID).save(tmp_path / "shot.png")
    add(("row-1", f"{texts[0]} {NAME}", "late.png"), day="2020-01-01")
    add(("row-1", f"{texts[0]} {NAME}", "shot.png"), day="2020-01-01")
    for day in ("2999-01-01", "2999-01-02", "2999-01-03"):
        board = add(
            *((f"row-{n}", rng.choice(texts), rng.choice(["", "a.png", "late.png"])) for n in range(4)), day=day
        )
    marked = board.db.execute("SELECT key FROM items WHERE NOT (? AND instr(text, ?))", [expires, NAME]).fetchall()
    for (key,) in rng.sample(marked, 4):
        board.marks.store(Step("Ana"), [key], rng.choice(["fake", "real"]))
    query = """
        SELECT posts.id, day, text, files, p_fake, marks FROM posts JOIN items ON items.id = posts.item
        LEFT JOIN labels ON labels.item = key WHERE NOT instr(text, ?) ORDER BY 1, 2, 3, 4
    """
    others = board.db.execute(query, [NAME]).fetchall()
    if expires:
        expire_posts(board.desk, 30)
    else:
        forget([tmp_path / "desk"], ForgetRequest({"row-1"}, NAME))
    for trace in (NAME, NAME.lower(), (tmp_path / "shot.png").read_bytes()):
        assert files_with(trace, [tmp_path / "desk"]) == []
    assert board.db.execute(query, [NAME]).fetchall() == others


def test_a_note_on_an_earlier_version_of_a_post_goes_too(add, tmp_path):
    mark(add(("post", "Look", "gone.png")), "Ana", "fake", "post", note=NAME)
    add(("post", "Look", "a.png"))
    forget([tmp_path / "desk"], ForgetRequest({"post"}))
    assert files_with(NAME, [tmp_path / "desk"]) == []


def test_a_workspace_forgets_though_it_is_stopped_and_its_source_keeps_the_post(
    networks, trained, tmp_path, monkeypatch, caplog
):
    shutil.copytree(os.environ["EANBS_CACHE"], cache := tmp_path / "cache")
    monkeypatch.setenv("EANBS_CACHE", str(cache))
    screenshots.tweet(SAID).save(tmp_path / "shot.png")
    picture(5).save(tmp_path / "kept.png")
    rows = [("text", SAID, ""), ("shot", "Look at this", "shot.png"), ("kept", "A calm day", "kept.png")]
    rows = [{"id": id, "text": text, "image": image, "label": "fake"} for id, text, image in rows]
    table = write_table(tmp_path / "labelled.csv", rows + text_posts(60))
    workspace = build(tmp_path.with_name("forgetful"), table, networks, until="features")
    again = [("again", "Seen this?", "shot.png"), ("same", "Hello", "kept.png")]
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    desks.add_posts(
        [("other", SAID.replace(NAME, "Q")), again[1]], tmp_path / "desk", trained.bundle, labelled=workspace.root
    )
    places = [workspace.root, tmp_path / "desk", cache]
    (workspace.root / "artifacts/.rows.parquet.1234.part").write_text(SAID)
    workspace.feed.write_bytes(b"PAR1" + SAID.encode())  # A killed stage has left half of it.
    with closing(sqlite3.connect(notes := workspace.root / "artifacts/notes.sqlite")) as db:
        db.execute("CREATE TABLE notes (note)")
    (own := workspace.root / ".dvc/cache/files/md5/00/mine").parent.mkdir(parents=True)
    pl.DataFrame({"id": ["text"], "text": ["A table that the user has added"]}).write_parquet(own)

    with monkeypatch.context() as patch:
        patch.setattr(traces, "remove_rows", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            forget([workspace.root], ForgetRequest({"text", "shot"}))
    forget([workspace.root, tmp_path / "desk"], ForgetRequest({"text", "shot"}))
    assert files_with(NAME, places) == files_with((tmp_path / "shot.png").read_bytes(), places) == []
    assert own.exists()
    assert notes.exists()
    board = desks.add_posts(again[1:], tmp_path / "second", trained.bundle, labelled=workspace.root)
    assert desks.line_of(board, "same")["sightings"]

    run_stages(workspace, "ingest", "split")
    assert "still holds 2 forgotten posts" in caplog.text
    assert pl.read_parquet(workspace.ledger).filter(~pl.col("kept"))["id", "reason"].rows() == [
        ("text", "forgotten"),
        ("shot", "forgotten"),
    ]
    assert files_with(NAME, places) == []


@pytest.mark.parametrize("name", FORMATS)
def test_what_an_earlier_release_stored_forgets_too(name, tmp_path):
    workspace = Workspace(unpack(name, tmp_path) / "work")
    rows = pl.read_parquet(workspace.grouped).filter(pl.len().over("group") == 1).drop_nulls(["image", "group"])
    id, text = rows.filter(pl.col("text").str.len_chars() > 40)["id", "text"].row(0)
    places = [workspace.root / name for name in ("artifacts", "reports", "releases", ".dvc")]
    assert files_with(text, places)
    forget([workspace.root], ForgetRequest({id}))
    assert files_with(text, places) == []
    assert not any(id in pl.read_parquet(each)["id"] for each in workspace.root.rglob("splits.parquet"))
    board = desks.add_posts(
        [("new", rows["text"][-1])], tmp_path / "new", Releases(workspace).link, labelled=Releases(workspace).link
    )
    assert desks.line_of(board, "new")["sightings"]


def test_old_posts_expire_unless_they_are_marked_and_by_default_none_does(add, tmp_path):
    mark(add(("marked", "Fire", "a.png"), ("old", "Flood", "b.png"), day="2020-01-01"), "Ana", "fake", "marked")
    assert desks.search(add(("new", "Storm")), "flood")
    board = add(("newer", "Rain", "mirror.png"), retention_days=30)
    assert [len(desks.search(board, query)) for query in ("fire", "flood", "storm", "rain")] == [1, 0, 1, 1]
    assert (labels(board), len(list((tmp_path / "desk/images").iterdir()))) == ({"marked": "fake"}, 2)
    assert desks.line_of(add(("back", "Flood", "b.png")), "back")["media"]


def test_a_days_scores_expire_and_hold_no_forgotten_post(scratch):
    release = publish(scratch)

    def score(name, **settings):
        write_table(
            scratch.root / "inbox" / name / "posts.csv", [{"id": id, "text": "Hi", "by": id * 9} for id in "ab"]
        )
        with Day(scratch, Nightly(settle_seconds=0, keep=["by"], **settings), name) as day:
            return pl.read_parquet(score_day(day, release).path)

    score("2020-01-01")
    forget([scratch.root], ForgetRequest({"a"}))
    assert pl.read_parquet(scratch.scores / "2020-01-01.parquet")["id"].to_list() == ["b"]
    with Day(scratch, Nightly(), "2020-01-01") as day:
        add_day_to_desk(day, release)
    assert list(map(desks.ids_of, desks.all_cards(scratch.root / "desk"))) == [[["b"]]]
    assert score("2020-01-02")["by"].to_list() == ["", "b" * 9]
    shutil.rmtree(scratch.root / "inbox")
    with pytest.raises(EanbsError, match=r"2 different posts.*scored on 2020-01-02"):
        forget([scratch.root], ForgetRequest({"b"}))
    scratch.recent_days.mkdir()
    (scratch.recent_days / "2020-01-02-sample.parquet").touch()
    score("2999-01-01", retention_days=30)
    assert not any(scratch.recent_days.iterdir())
    assert [path.name for path in scratch.scores.glob("*.parquet")] == ["2999-01-01.parquet"]


def test_a_post_that_shares_its_id_within_a_day_keeps_its_score_and_reaches_the_desk(scratch):
    release, name = publish(scratch), "2020-01-01"
    texts = ["Fire at the mill", "Flood in the town", "Storm on the coast"]
    write_table(scratch.root / "inbox" / name / "posts.csv", [{"id": "7", "text": a, "by": a} for a in texts])
    with Day(scratch, Nightly(settle_seconds=0, keep=["by"]), name) as day:
        path = score_day(day, release).path
    for words, left in (("Flood", [texts[0], texts[2]]), ("Flood", [texts[0], texts[2]]), ("Fire", texts[2:])):
        forget([scratch.root], ForgetRequest({"7"}, words))
        assert pl.read_parquet(path)["by"].to_list() == left
    with Day(scratch, Nightly(), name) as day:
        assert add_day_to_desk(day, release) == 1


def test_a_refused_request_leaves_a_killed_jobs_drafts_and_a_granted_one_takes_them(scratch):
    drafts = [scratch.scores / "2020-01-01.parquet.parts/a.part", scratch.root / "artifacts/.bundle.part/card.html"]
    for path in drafts:
        path.parent.mkdir(parents=True)
        path.write_text("<!doctype html><title>Model report</title>")
    with pytest.raises(EanbsError, match="No post has the id"):
        forget([scratch.root], ForgetRequest({"nobody"}))
    assert all(path.exists() for path in drafts)
    forget([scratch.root], ForgetRequest({pl.read_parquet(scratch.splits)["id"][0]}))
    assert not any(path.exists() for path in drafts)


def test_a_picture_is_no_longer_older_once_its_first_post_is_forgotten(add, tmp_path):
    board = add(("first", "Fire", "a.png", "2020-01-01"), ("second", "A flood today", "mirror.png", "2020-02-01"))
    older = "SELECT count(older) FROM items"
    assert board.db.execute(older).fetchone()[0] == 1
    forget([tmp_path / "desk"], ForgetRequest({"first"}))
    assert board.db.execute(older).fetchone()[0] == 0


def test_status_says_what_a_bundle_and_a_desk_hold(add, trained, tmp_path):
    mark(add(("a", "Fire"), ("b", "Flood")), "Ana", "fake", "a")
    assert describe(tmp_path / "desk")["Marked posts"] == "1 fake"
    assert describe(trained.bundle)["Reads"] == "text and image"
    assert "posts.sqlite" in describe_disk(tmp_path / "desk")["Disk"]
    (tmp_path / "posts.sqlite").write_text("A stranger's file")
    with pytest.raises(EanbsError, match="is not a workspace"):
        describe(tmp_path)
