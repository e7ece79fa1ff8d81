"""No confirmed mark is lost, whichever file is damaged, and findings leave the desk as files."""

import csv
import io
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from starlette.testclient import TestClient

from eanbs import EanbsError
from eanbs.desk.adding.recovery import recover
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks_table import MarksTable
from eanbs.desk.work.app import create_app
from eanbs.desk.work.board import Board
from eanbs.fact_checks.claim_reviews import reviews_in
from eanbs.scoring.detector import Detector
from tests.desks import key_of, line_of, mark
from tests.helpers import text_posts
from tests.system.commands import wait_for

HOAX = "The city will cut the water for three days from Friday and the tankers will not come"
POSTS = [
    ("fake", HOAX, "a.png|b.png"),
    ("link", HOAX, "https://cdn.example/1.mp4"),
    ("split", "Calm"),
    ("open", "Rain"),
]
DAMAGE = {
    "deleted": lambda path, _: path.unlink(),
    "emptied": lambda path, _: path.write_bytes(b""),
    "overwritten": lambda path, _: path.write_bytes(b"x" * path.stat().st_size),
    "halved": lambda path, _: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "older": lambda path, backup: shutil.copyfile(backup / path.name, path),
}


def client_of(board):
    return TestClient(create_app(board, None), headers={"X-Desk": "1"})


def said(folder):
    board = Board(Desk(folder))
    marks = {id: board.marks.standing(key_of(board, id)) for id in ("fake", "link", "split")}
    board.db.close()
    return marks


def write_table(desk):
    with desk.opened() as db:
        MarksTable(desk, db).update()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["marks.sqlite", "posts.sqlite", "marks.jsonl"])
def test_no_mark_is_lost_with_a_file(add, trained, tmp_path, name, damage):
    add(POSTS[-1]).db.close()
    backup = shutil.copytree(folder := tmp_path / "desk", tmp_path / "backup")
    board = add(*POSTS)
    mark(board, "Ana", "fake", "fake", "split", note="See https://checks.example/1")
    mark(board, "Ben", "real", "link", "split")
    write_table(board.desk)
    board.db.close()
    before, table = said(folder), (folder / "marks.jsonl").read_bytes()
    DAMAGE[damage](folder / name, backup)
    if name != "marks.jsonl":
        with pytest.raises(EanbsError, match="eanbs recover"):
            write_table(Desk.make(folder))
        assert (folder / "marks.jsonl").read_bytes() == table
    for _ in range(2):
        recover(folder, lambda: Tools.of(Detector.load(trained.bundle, lazy=True), None))
        assert said(folder) == before
    assert sorted((folder / "marks.jsonl").read_bytes().splitlines()) == sorted(table.splitlines())
    board = add(*POSTS)
    assert len(line_of(board, "fake")["media"]) == 2
    assert board.db.execute("SELECT count(*) FROM posts").fetchone()[0] == len(POSTS)


def test_marks_alone_find_their_posts_again(add, trained, tmp_path):
    mark(board := add(*POSTS), "Ana", "fake", "link")
    board.db.close()
    for name in ("posts.sqlite", "marks.jsonl"):
        (tmp_path / "desk" / name).unlink()
    with pytest.raises(EanbsError, match="eanbs recover"):
        add(*POSTS)
    recover(tmp_path / "desk", lambda: Tools.of(Detector.load(trained.bundle, lazy=True), None))
    assert line_of(add(*POSTS), "link")["label"] == "fake"


def test_a_copy_of_the_one_file_has_every_mark(add, tmp_path):
    mark(add(*POSTS), "Ana", "fake", "link")
    with closing(sqlite3.connect(shutil.copy(tmp_path / "desk/marks.sqlite", tmp_path))) as db:
        assert db.execute("SELECT who FROM marks").fetchall() == [("Ana",)]


@pytest.mark.parametrize("move", ["renamed", "copied", "replaced"])
def test_a_desk_that_is_moved_while_it_is_served_saves_nothing_more(add, tmp_path, move):
    board, folder = add(*POSTS), tmp_path / "desk"
    marking = {"who": "Ana", "step": "1", "posts": [key_of(board, "fake")], "label": "fake"}
    with client_of(board) as client:
        assert client.post("/api/marks", json=marking).status_code == 200
        wait_for(lambda: (folder / "marks.jsonl").stat().st_size)
        (shutil.move if move == "renamed" else shutil.copytree)(folder, tmp_path / "moved")
        shutil.rmtree(folder, ignore_errors=True)
        if move == "replaced":
            shutil.copytree(tmp_path / "moved", folder)
        refusal = client.post("/api/marks", json=marking | {"step": "2", "label": "real"})
    assert (refusal.status_code, "moved" in refusal.text) == (503, True)
    assert [each.label for each in said(tmp_path / "moved")["fake"]] == ["fake"]


def test_many_may_open_a_new_desk_at_once(tmp_path):
    for folder in (tmp_path / str(number) for number in range(10)):
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda each: write_table(Desk.make(each)), [folder] * 6))
        assert (folder / "marks.jsonl").read_text() == ""


def test_a_first_mark_only_adds_its_row_to_the_table(add, tmp_path):
    board, path = add(*POSTS), tmp_path / "desk/marks.jsonl"
    (table := MarksTable(board.desk, board.desk.connect())).update()
    for id, label, expected, is_rewritten in (
        ("fake", "fake", 1, False),
        ("link", "real", 2, False),
        ("fake", None, 1, True),
    ):
        with path.open() as before:
            mark(board, "Ana", label, id, note="Why")
            table.update()
            rows = list(map(json.loads, path.read_text().splitlines()))
            assert (len(rows), before.read() != path.read_text()) == (expected, is_rewritten)
    assert (rows[0]["reviewer"], rows[0]["note"], rows[0]["marked_at"][:2]) == ("Ana", "Why", "20")


def test_findings_are_all_listed_by_claim_and_filtered(add):
    plain = [{"id": row["id"], "text": row["text"]} for row in text_posts(60)]
    board = add(("debunk", f"HOAX: {HOAX}"), {"id": "hoax", "text": HOAX, "shares": "2K"}, *plain, day="2030-01-01")
    for row in plain:
        mark(board, "Ben", "real", row["id"])
    mark(board, "Ana", "real", "debunk")
    mark(board, "Ana", "fake", "hoax", note="=No such plan: https://checks.example/1")
    mark(board, "Ben", "real", "hoax")
    mark(board, "Ana", "fake", "hoax", settles=True, note="=No such plan: https://checks.example/1")
    client = client_of(add(("same", HOAX), ("again", HOAX), ("copy", f"RT @a: {HOAX}"), day="2030-01-03"))

    def found(**wanted):
        return client.post("/api/findings", json=wanted).json()

    assert len(found(limit=100)["findings"]) == found()["count"] > len(found()["findings"])
    assert [found(**each)["count"] for each in ({"reviewer": "ana"}, {"until": "2001"}, {"since": "2999"})] == [2, 0, 0]
    (fake,) = found(label="fake")["findings"]
    assert (fake["posts"], fake["reach"], fake["days"]) == (3, 2000, [["2030-01-01", 1, 0], ["2030-01-03", 2, 1]])

    wanted = {"reviewer": "Ana", "address": "https://desk.example/"}
    rows = list(csv.DictReader(io.StringIO(client.post("/api/findings.csv", json=wanted).content.decode("utf-8-sig"))))
    assert [(row["label"], row["note"][:4]) for row in rows] == [("fake", "'=No"), ("real", "")]
    (check,) = reviews_in([client.post("/api/findings.json", json=wanted).json()])
    assert (check.claim, check.rating, check.publisher, check.url) == (HOAX, "Fake", "Ana", rows[0]["card"])
    assert check.summary.endswith("https://checks.example/1")
