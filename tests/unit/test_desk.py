import json
import random
import shutil
import sqlite3

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from starlette.testclient import TestClient

from eanbs import Detector, EanbsError
from eanbs.curation.posts import load_posts
from eanbs.curation.shards import Shards
from eanbs.demo import invent_text
from eanbs.desk import ranker
from eanbs.desk.adding import addition, claims
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Step
from eanbs.desk.work import board as board_module
from eanbs.desk.work.app import create_app
from eanbs.desk.work.polling import Poll, answer_poll
from tests import desks, screenshots
from tests.desks import card_of, cards, ids_of, key_of, labels, line_of, mark, ticked, words
from tests.edits import EDITS
from tests.helpers import text_posts
from tests.released.stored import unpack

ONE, TWO, THREE = (invent_text(random.Random(seed), "flood", seed == 0) for seed in range(3))


def test_a_card_holds_a_claims_copies_and_keeps_other_words_on_its_picture_apart(add):
    board = add(
        ("lead", ONE, "a.png"), ("repeat", ONE, "a.png"), ("link", f"{ONE} http://t.co/x", "a.png"),
        ("retweet", f"RT @x: {ONE}"), ("recaptioned", TWO, "mirror.png"), ("other", THREE, "b.png"),
    )  # fmt: skip
    assert sorted(map(sorted, map(ids_of, cards(board)))) == [
        [["lead", "link", "repeat", "retweet"], ["recaptioned"]],
        [["other"]],
    ]
    assert ticked(card_of(board, "lead")) == ["lead", "link", "repeat"]
    mark(board, "Ana", "fake", "lead", "link")
    assert (len(cards(board)), labels(board)) == (2, dict.fromkeys(["lead", "repeat", "link"], "fake"))
    mark(board, "Ana", "real", "retweet", "recaptioned")
    assert [ids_of(card) for card in cards(board)] == [[["other"]]]


def test_every_post_with_content_is_on_one_card_however_often_it_is_added(trained, posts, tmp_path, monkeypatch):
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    source = shutil.copytree(posts.parent, tmp_path / "data") / posts.name
    with source.open("a") as file:
        print("blank,,,,,", file=file)
    first, again = (cards(desks.add(source, tmp_path / "desk", trained.bundle)) for _ in range(2))
    assert (
        sorted(id for card in first for claim in ids_of(card) for id in claim)
        == pl.read_csv(posts)["id"].sort().to_list()
    )
    assert again == first


def test_a_checked_claim_does_not_come_back_but_its_picture_under_new_words_does(add):
    mark(add(("old", ONE, "a.png"), ("waiting", THREE), day="2030-01-01"), "Ana", "fake", "old")
    board = add(("same", ONE, "a.png"), ("copy", f"RT {ONE}!!"), ("photo", TWO, "mirror.png"), day="2030-01-02")
    assert [ids_of(card) for card in cards(board)] == [[["photo"]], [["waiting"]]]
    assert words(line_of(board, "photo")["marked_pictures"][0]["text"]) == ONE
    (card,) = cards(board, "confirm")
    assert card["confirms"] == "fake"
    assert labels(board) == {"old": "fake", "same": "fake"}
    mark(board, "Ana", None, "old")
    assert (len(cards(board)), cards(board, "confirm"), labels(board)) == (3, [], {})


def test_a_disagreement_stays_out_of_training_until_it_is_settled(add):
    board = add(("post", ONE))
    steps = [
        ("Ana", "fake", False, "fake"),
        ("Ben", "unsure", False, "fake"),
        ("Ben", "real", False, None),
        ("Ben", "real", True, None),
        ("Cy", "real", False, None),
        ("Cy", "fake", True, "fake"),
        ("Cy", None, False, None),
        ("Ana", None, False, "real"),
    ]
    for who, label, settles, expected in steps:
        step = mark(board, who, label, "post", settles=settles)
        board.marks.store(step, [key_of(board, "post")], label)  # It is sent again, as after a lost answer.
        assert (labels(board).get("post"), len(cards(board, "disputed"))) == (expected, expected is None)
    history = line_of(board, "post")["history"]
    assert [(each["who"], each["label"]) for each in reversed(history)] == [step[:2] for step in steps]


def test_colleagues_get_different_cards_within_the_budget_and_reach_counts(add):
    rows = [row | {"shares": "9000B" if number == 4 else "0"} for number, row in enumerate(text_posts(6))]
    board = add(*({key: value for key, value in row.items() if key != "label"} for row in rows), budget=3)
    todo = board.lists()["todo"]
    by_score = [id for (id,) in board.db.execute("SELECT id FROM claims WHERE NOT reach ORDER BY score DESC")]
    assert set(todo) == {*desks.search(board, "p4"), *by_score[:2]}
    assert [board.deal(name, name, todo) for name in "abcda"] == [*todo, None, todo[0]]
    assert card_of(board, "p4")["heading"] == "Spreading widely"
    mark(board, "a", "fake", *ticked(cards(board)[0]))
    assert [len(board.listed(view)) for view in ("todo", "beyond")] == [2, 3]
    assert len(add(("late", ONE)).listed("todo")) == 2


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("ferme cafe", "a"), ("L’ÉTÉ", "a"), ('"tom" & jerry', "a"), ("lodz", "a"),
        ("大桥 地震", "b"), ("封", "b"), ("桥大", ""), ("突发大桥", "b"), ("لقاحات", "c"), ("💉", "c"), ("💉🦈", ""),
        ("b", "b"), ("cafe NOT OR (x*", ""), ('"', ""),
    ],
)  # fmt: skip
def test_search(add, query, found):
    board = add(
        ("a", "Le café est fermé, l'été à Łódź: Tom &amp; Jerry"),
        ("b", "突发：地震后大桥已经封闭"),
        ("c", "أدوية ولقاحات💉"),
    )
    assert [ids_of(desks.card(board, card=card)) for card in desks.search(board, query)] == [[[id]] for id in found]


def test_the_count_beyond_the_budget_is_not_that_of_the_listed_cards(add, monkeypatch):
    monkeypatch.setattr(board_module, "_BEYOND", 2)
    board = add(*((f"p{n}", f"{random.Random(n).getrandbits(200):x}") for n in range(9)), budget=3)
    mark(board, "Ana", "real", *ticked(cards(board)[0]))
    answer = answer_poll(board, Poll(who="Ana", view="beyond"))
    assert (answer["counts"]["todo"], answer["counts"]["beyond"], answer["listed"]) == (2, 6, 6)


@pytest.mark.parametrize("telling", [0, 1])
def test_the_marks_teach_which_signal_to_trust_even_against_a_sure_model(telling):
    rng = np.random.default_rng(0)
    truth, signals = rng.random(400) < 0.3, np.zeros((400, 3))
    signals[:, telling], signals[:, 1 - telling] = truth + rng.normal(size=400) / 2, rng.normal(size=400) - truth
    vectors = rng.normal(size=(400, 64)).astype(np.float32)
    known = ranker.ClaimInputs(signals, [f"{each:x}" for each in rng.integers(2**60, size=400)], vectors, 0 * vectors)
    learner = ranker.RidgeRanker(known, ranker.NormalScores(signals))
    features = learner.features(known)
    before, after = (features[100:] @ learner.fit(features[:count], truth[:count]) for count in (0, 100))
    assert roc_auc_score(truth[100:], before) < 0.7 < 0.85 < roc_auc_score(truth[100:], after)


def test_what_the_marks_teach_carries_over_to_the_next_day_and_leaves_the_score(add):
    rng = random.Random(1)
    topics = {"ferry": "the ferry timetable for", "cheese": "Gruyère cheese prices in"}

    def posts(numbers):
        return [(f"{name}{n}", f"{words} {rng.getrandbits(90):x}") for name, words in topics.items() for n in numbers]

    board = add(*posts(range(10)), day="2030-01-01")
    scores = board.db.execute("SELECT p_fake, verdict FROM items").fetchall()
    mark(board, "Ana", "fake", *(f"cheese{n}" for n in range(10)))
    mark(board, "Ana", "real", *(f"ferry{n}" for n in range(10)))
    board = add(*posts(range(10, 14)), day="2030-01-02")
    assert [ids_of(card)[0][0][:3] for card in cards(board)] == ["che"] * 4 + ["fer"] * 4
    assert cards(board)[0]["heading"] == "Like posts that your team marked fake"
    assert board.db.execute("SELECT p_fake, verdict FROM items LIMIT 20").fetchall() == scores


def test_an_old_photo_and_old_words_are_traced_to_labelled_posts(add, trained, tmp_path):
    old = load_posts(trained).filter(pl.len().over("group") == 1, pl.col("text") != "").drop_nulls("image").to_dicts()
    EDITS["cropped"](Shards(trained.images).image(old[0]["image"])).save(tmp_path / "old.jpg")
    posts = [
        ("photo", "A wholly different story", "old.jpg"),
        ("words", f"RT {old[1]['text']}"),
        ("new", "Unheard of", "b.png"),
    ]
    board = add(*posts, labelled=trained.root)
    seen = {id: line_of(board, id)["sightings"] for id, *_ in posts}
    assert {id: {each["about"]: each["posts"][0]["id"] for each in found} for id, found in seen.items()} == {
        "photo": {"picture": old[0]["id"]},
        "words": {"text": old[1]["id"]},
        "new": {},
    }
    assert [id for id, *_ in posts if "new caption" in card_of(board, id)["heading"]] == ["photo"]
    assert not any(old[0]["text"].encode() in path.read_bytes() for path in trained.bundle.iterdir())


def test_a_failed_addition_leaves_the_desk_as_it_was(add, monkeypatch):
    before = cards(board := add(("old", ONE, "a.png")))
    with monkeypatch.context() as patch:
        patch.setattr(claims, "insert_wordings", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            add(("new", TWO, "b.png"))
    assert desks.all_cards(board.desk.folder) == before
    (board.desk.folder / "pictures.faiss").write_bytes(b"damaged")
    mark(board, "Ana", "fake", "old")
    assert line_of(add(("new", TWO, "mirror.png")), "new")["marked_pictures"]


def test_the_saved_search_may_lack_the_last_pictures(add, monkeypatch):
    monkeypatch.setattr("eanbs.copies.index._UNSAVED", 1)
    saved = (path := add(("first", ONE, "b.png")).desk.folder / "pictures.faiss").read_bytes()
    monkeypatch.setattr("eanbs.copies.index._UNSAVED", 10)
    mark(add(("old", ONE, "a.png")), "Ana", "fake", "old")
    assert line_of(add(("new", TWO, "mirror.png")), "new")["marked_pictures"]
    assert path.read_bytes() == saved


def test_an_addition_reads_only_the_wordings_that_may_be_its_copies(add, monkeypatch):
    rng, read, search = random.Random(0), [], claims.TextSearch
    texts = ["".join(rng.choices("abcdefghijklmnop ", k=120)) for _ in range(50)]
    add(*((f"old{at}", text, "") for at, text in enumerate(texts)))
    monkeypatch.setattr(claims, "TextSearch", lambda *given: (read.extend(map(len, given[1:])), search(*given))[1])
    assert ids_of(card_of(add(("new", f"{texts[7]} wow", "")), "new")) == [["new", "old7"]]
    assert read == [1]


def test_a_folder_of_other_files_and_too_many_posts_are_refused(add, tmp_path, monkeypatch):
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk/notes.txt").touch()
    with pytest.raises(EanbsError, match="Name a new folder"):
        add(("a", ONE))
    assert [path.name for path in (tmp_path / "desk").iterdir()] == ["notes.txt"]
    monkeypatch.setattr(addition, "MAX_POSTS", 1)
    with pytest.raises(EanbsError, match="At most 1 posts"):
        add(("a", ONE), ("b", TWO))


def test_a_released_queues_marks_are_brought_in_once(tmp_path, monkeypatch):
    monkeypatch.setattr(addition, "EXPLAINED", 0)
    folder = unpack("format1", tmp_path)
    download, bundle = folder / "queue/marks.jsonl", folder / "work/releases/current"
    with pytest.raises(EanbsError, match="queue of an earlier release"):
        desks.add(download, folder / "queue", bundle)
    expected = {row["id"]: row["label"] for row in map(json.loads, download.read_text().splitlines())}
    board = desks.add(download, tmp_path / "desk", bundle)
    assert labels(board) == expected
    first = next(iter(expected))
    mark(board, line_of(board, first)["marks"][0]["who"], None, first)
    assert first not in labels(desks.add(download, tmp_path / "desk", bundle))
    download.write_text(download.read_text().replace('"fake"', '"real"'))  # A colleague's download has the same name.
    assert cards(desks.add(download, tmp_path / "desk", bundle), "disputed")


def test_only_the_desks_own_page_with_the_token_gets_anything(add):
    board = add({"id": "a", "text": ONE, "image": "a.png", "url": "javascript:alert(1)"})
    client, body = TestClient(create_app(board, "s" * 16)), {"who": "Ana", "deal": True}
    own = {"X-Desk": "1", "Authorization": f"Bearer {'s' * 16}"}
    (line,) = client.post("/api/look", json=body, headers=own).json()["card"]["lines"]
    assert line["variants"][0]["posts"][0]["url"] is None
    marking, file = body | {"step": "1", "posts": [key_of(board, "a")], "label": "fake"}, line["media"][0]["file"]
    image, routes = f"/api/pictures/{file}", ("look", "marks", "undo", "findings", "findings.csv")
    for left_out, status in (("X-Desk", 403), ("Authorization", 401)):
        headers = {name: value for name, value in own.items() if name != left_out}
        answers = [
            client.get(image, headers=headers),
            client.get(f"/api/videos/{file}", headers=headers),
            *(client.post(f"/api/{route}", json=marking, headers=headers) for route in routes),
        ]
        assert [answer.status_code for answer in answers] == [status] * 7
    assert (client.get(image, headers=own).status_code, labels(board)) == (200, {})


def test_a_mark_that_cannot_be_stored_is_an_error_and_does_not_show(add):
    board = add(("a", ONE))
    marking = {"who": "Ana", "step": "1", "posts": [key_of(board, "a")], "label": "fake"}
    board.db.execute("PRAGMA query_only = ON")
    assert (
        TestClient(create_app(board, None)).post("/api/marks", json=marking, headers={"X-Desk": "1"}).status_code == 503
    )
    assert line_of(board, "a")["state"] == "open"
    with sqlite3.connect(board.desk.folder / "marks.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(EanbsError, match="Upgrade"):
        Desk(board.desk.folder).connect()


def test_undoing_restores_a_disagreement_and_a_settlement(add):
    board = add(("post", ONE))
    for who, label in (("Ana", "fake"), ("Ben", "real")):
        mark(board, who, label, "post")
    settling = mark(board, "Ana", "fake", "post", settles=True)
    mark(board, "Ana", "fake", "post", note="A note keeps it settled.")
    for who, label in (("Ana", "unsure"), ("Cy", "real")):
        step = mark(board, who, label, "post")
        assert labels(board) != {"post": "fake"}
        board.marks.undo(Step("Ben"), step.id)
        assert labels(board) != {"post": "fake"}
        board.marks.undo(Step(who), step.id)
        assert labels(board) == {"post": "fake"}
    board.marks.undo(Step("Ana"), line_of(board, "post")["own"]["step"])
    board.marks.undo(Step("Ana"), settling.id)
    assert line_of(board, "post")["state"] == "disputed"


def test_one_name_in_two_spellings_is_one_reviewer(add):
    board = add(("post", ONE))
    mark(board, "Zoë  Tom", "fake", "post")
    mark(board, "zoe\u0308 tom", "real", "post")
    assert labels(board) == {"post": "real"}


def test_a_screenshot_under_a_denial_is_another_claim_and_a_search_puts_it_first(add, tmp_path):
    screenshots.tweet(ONE).save(tmp_path / "shot.png")
    board = add(("hoax", "Read this", "shot.png"), ("denial", "Never said", "shot.png"))
    assert len(board.listed("todo")) == 1
    for id in ("hoax", "denial"):
        assert ids_of(desks.card(board, query=id, deal=True))[0] == [id]


def test_repeats_make_an_open_claim_todays_work(add):
    add(("one", ONE, "a.png"), ("two", TWO), day="2030-01-01")
    board = add(("again", ONE, "a.png"), ("two", TWO), day="2030-01-02")
    assert sorted(row[0] for row in board.db.execute("SELECT day FROM claims")) == ["2030-01-01", "2030-01-02"]
    assert ids_of(cards(board)[0]) == [["again", "one"]]


def test_a_claim_that_is_marked_while_its_copies_arrive_is_not_open_again(add, monkeypatch):
    board = add(("old", ONE))
    monkeypatch.setattr(Detector, "explain", lambda *_: mark(board, "Ana", "fake", "old") and [])
    board = add(("copy", f"RT {ONE}!"), ("other", TWO))
    assert (len(cards(board)), len(cards(board, "confirm"))) == (1, 1)
