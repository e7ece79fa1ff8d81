import json
import pickle
import shutil
from dataclasses import asdict

import polars as pl
import pytest
from fastapi.testclient import TestClient

from eanbs import EanbsError, Matcher
from eanbs.config import Source
from eanbs.desk.adding.fact_checks import catch_up
from eanbs.desk.work import findings
from eanbs.desk.work.downloads import as_claim_reviews
from eanbs.encoders.encoder import Encoder
from eanbs.fact_checks import store
from eanbs.fact_checks.index import IndexManifest, open_store
from eanbs.fact_checks.job import match_file
from eanbs.operations.forgetting import forget
from eanbs.operations.status import describe
from eanbs.serving.app import create_app
from eanbs.sources.forgotten import ForgetRequest
from eanbs.storage.hashing import hash_file
from eanbs_export import index as indexing
from tests import desks, screenshots
from tests.helpers import break_int8, write_table
from tests.reviews import CLAIMS, REVIEW, URL
from tests.searching import files_with


@pytest.fixture(scope="module")
def built(networks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checks")
    rows = [
        {"id": id, "claim": claim, "rating": "=False", "url": f"https://checks.example/{id}"}
        for id, claim in CLAIMS.items()
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "TEXT_WEIGHTS", networks["text.encoder"])
        patch.setattr(indexing, "COPY_WEIGHTS", networks["dedupe.encoder"])
        indexing.build_index([write_table(folder / "checks.csv", rows)], folder / "index")
    return folder / "index"


@pytest.fixture
def index(built, tmp_path):
    return shutil.copytree(built, tmp_path / "index")


@pytest.fixture
def feed(tmp_path):
    screenshots.tweet("They say drinking diluted bleach cures influenza within two days").save(tmp_path / "shot.png")
    rows = [
        {"id": "typed", "text": "#SharkSwimming on the flooded motorway in Marlow!!", "image": ""},
        {"id": "empty", "text": "http://t.co/x", "image": ""},
        {"id": "shown", "text": "Look", "image": "shot.png"},
        {"id": "chinese", "text": "紧急！今晚将发生八级地震", "image": ""},
    ]
    return write_table(tmp_path / "posts.csv", rows)


def test_posts_get_their_fact_checks_in_order(index, feed, tmp_path):
    match_file(Source(path=str(feed)), index, str(out := tmp_path / "matches.csv"), keep=["text"])
    matches = pl.read_csv(out)
    assert matches.filter(id="shown")["text"].to_list() == ["Look"] * 3
    assert matches.columns == [
        "id",
        "rank",
        "fact_check",
        "similarity",
        "same_claim",
        "rating",
        "url",
        "claim",
        "publisher",
        "date",
        "differs",
        "text",
    ]
    assert matches["rank"].to_list() == [1, 2, 3] * 3
    assert matches.filter(rank=1)["id", "fact_check"].rows() == [
        ("typed", "shark"),
        ("shown", "bleach"),
        ("chinese", "quake"),
    ]
    assert matches.filter("same_claim")["rank"].to_list() == [1, 1, 1]
    assert set(matches["rating"]) == {"'=False"}
    with pytest.raises(EanbsError, match="holds more than matches"):
        match_file(Source(path=str(feed)), index, str(write_table(out, [{"id": "1", "label": "fake"}])))


def test_adding_costs_only_the_new_and_one_article_may_check_two_claims(index, tmp_path, monkeypatch):
    embed, encoded = Encoder.unit_vectors, []
    monkeypatch.setattr(Encoder, "unit_vectors", lambda self, texts: (encoded.extend(texts), embed(self, texts))[1])
    (path := tmp_path / "more.jsonld").write_text(json.dumps([REVIEW, REVIEW | {"claimReviewed": "Another claim"}]))
    (nothing := tmp_path / "nothing.json").write_text("{}")
    assert [indexing.build_index([path, nothing], index) for _ in range(2)] == [5, 5]
    assert len(encoded) == 4
    assert [check.id for _, check in open_store(index).everything().values()][-1].startswith(f"{URL}#")


@pytest.mark.parametrize("name", ["fact_checks.sqlite", "tokenizer.json"])
def test_a_damaged_index_is_refused_by_name(index, feed, name, tmp_path):
    (index / name).write_bytes(b"oops")
    with pytest.raises(EanbsError, match=f"{name} is .*damaged"):
        match_file(Source(path=str(feed)), index, str(tmp_path / "matches.csv"))


def test_matching_checks_int8_at_load_and_an_index_has_no_graph_that_it_never_loads(index, feed, tmp_path, caplog):
    assert not list(index.glob("*fp16*"))
    break_int8(index, "text")
    description = IndexManifest.load(index)
    description.files["text.int8.onnx"] = hash_file(index / "text.int8.onnx")
    description.save(index)
    assert match_file(Source(path=str(feed)), index, str(tmp_path / "matches.csv")) == 3
    assert "int8 fails the probes" in caplog.text


def test_a_desk_works_with_an_index_alone_and_a_match_changes_no_verdict(index, feed, trained, tmp_path):
    alone = desks.card_of(desks.add(feed, tmp_path / "alone", index=index), "shown")
    assert alone["heading"] == "Matches a fact-check"
    assert desks.words(alone["lines"][0]["checks"][0]["claim"]) == CLAIMS["bleach"]
    with_index, without = (
        desks.card_of(desks.add(feed, tmp_path / name, trained.bundle, given), "typed")
        for name, given in (("both", index), ("bundle", None))
    )
    assert with_index["lines"][0]["checks"][0]["same_claim"]
    assert (with_index["reasons"], without["lines"][0]["checks"]) == (without["reasons"], [])
    assert pl.read_parquet(tmp_path / "both/scores.parquet").equals(pl.read_parquet(tmp_path / "bundle/scores.parquet"))


def test_a_later_fact_check_moves_its_post_up(index, tmp_path):
    texts = [f"Ferry {n} leaves pier {7 * n} at noon" for n in range(2)] + ["Cheese cures gout", "Owls can read maps"]
    board = desks.add(write_table(tmp_path / "a.csv", [{"text": a} for a in texts]), tmp_path / "desk", index=index)
    last = desks.cards(board)[-1]
    late = [{"claim": desks.words(last["lines"][0]["text"])}]
    indexing.build_index([write_table(tmp_path / "late.csv", late)], index)
    with board.desk.opened("posts.sqlite") as db:
        catch_up(board.desk, db)
    board.notice_new_posts()
    assert board.lists()["todo"][0] == last["id"]


def test_a_claim_inside_a_long_post_is_confirmed_and_each_post_on_a_card_has_its_matches(index, tmp_path):
    filler = " ".join(f"Stall {number} sells {7 * number} jars of honey." for number in range(25))
    assert Matcher.load(index).match(f"{filler} {CLAIMS['bleach']} {filler}")[0].same_claim
    posts = [{"id": "plain", "text": filler[:280]}, {"id": "more", "text": f"{filler[:280]} {CLAIMS['quake']}"}]
    board = desks.add(write_table(tmp_path / "a.csv", posts), tmp_path / "desk", index=index)
    lines = desks.card_of(board, "plain")["lines"]
    assert [[check["id"] for check in line["checks"] if check["same_claim"]] for line in lines] == [[], ["quake"]]


def test_only_fakes_leave_the_desk_as_reviews_and_a_later_download_withdraws_them(built, feed, tmp_path):
    index, board = shutil.copytree(built, tmp_path / "index"), desks.add(feed, tmp_path / "desk", index=built)

    def reindex(address):
        listed = findings.describe(board.db, findings.find(board.db, findings.Filter()))
        (path := tmp_path / "findings.json").write_bytes(as_claim_reviews(board.db, listed, address))
        indexing.build_index([path], index)
        return [check.claim[:4] for _, check in open_store(index).everything().values() if check.rating != "=False"]

    desks.mark(board, "Ana", "fake", "shown")
    desks.mark(board, "Ana", "real", "typed")
    assert reindex("http://127.0.0.1:8001/") == ["Look"]
    desks.mark(board, "Ana", None, "shown")
    assert reindex("https://desk.example/") == []


def test_a_forgotten_post_leaves_the_cards_that_match_its_finding_for_good(index, tmp_path):
    def add(id, text):
        return desks.add(write_table(tmp_path / "a.csv", [{"id": id, "text": text}]), tmp_path / "desk", index=index)

    said = "Marta {} took the sandbags from the school last night"
    desks.mark(
        board := add("first", said.format("Quillfeather")), "Ana", "fake", "first", note="Quillfeather denies it"
    )
    listed = findings.describe(board.db, findings.find(board.db, findings.Filter()))
    (tmp_path / "findings.json").write_bytes(as_claim_reviews(board.db, listed, "http://127.0.0.1:8001/"))
    indexing.build_index([tmp_path / "findings.json"], index)
    lines = desks.card_of(add("second", said.format("Q")), "second")["lines"]
    assert any(check["is_finding"] for line in lines for check in line["checks"])
    forget([tmp_path / "desk"], ForgetRequest({"first"}))
    add("third", said.format("X"))
    assert files_with("Quillfeather", [tmp_path / "desk"]) == []


def test_same_claim_survives_syndication_and_spelling(index, tmp_path):
    schools = "الحكومة أعلنت إغلاق المدارس بسبب انتشار الإنفلونزا"
    rows = [
        {"id": f"copy {number}", "claim": CLAIMS["bleach"], "title": f"Outlet {number} says no"} for number in range(20)
    ] + [{"id": "ar", "claim": schools}]
    matcher = Matcher.load(index)
    indexing.build_index([write_table(tmp_path / "more.csv", rows)], index)
    assert [match.same_claim for match in matcher.match(CLAIMS["bleach"])] == [True] * 5
    stretched = matcher.match("حكـــومه اعلنـــت اغـــلاق مَدارس بســـبب انتشـــار انفلـــونزا")[0]
    assert (stretched.fact_check, stretched.same_claim) == ("ar", True)


def test_a_killed_addition_resumes_and_a_search_in_segments_finds_all(index, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SEGMENT", 64)
    rows = [{"claim": f"Ferry {number} has sunk near pier {7 * number}"} for number in range(1100)]
    table, embed, batches = write_table(tmp_path / "many.csv", rows), Encoder.unit_vectors, []

    def dying(self, texts):
        batches.append(len(texts) // 2)
        return embed(self, texts) if len(batches) != 2 else 1 / 0

    monkeypatch.setattr(Encoder, "unit_vectors", dying)
    with pytest.raises(ZeroDivisionError):
        indexing.build_index([table], index)
    assert (len(open_store(index).everything()), describe(index)["Index"][:10]) == (3, "unfinished")
    assert (indexing.build_index([table], index), batches) == (1103, [1024, 76, 76])
    matcher = Matcher.load(index)
    assert [matcher.match(rows[at]["claim"])[0].claim for at in (70, 1099)] == [rows[at]["claim"] for at in (70, 1099)]
    assert indexing.build_index([write_table(table, rows[:2])], index, keep_others=False) == 2
    assert len(matcher.match("Ferry")) == 2


def test_python_and_the_server_give_the_rows_of_the_command(index, feed, tmp_path):
    match_file(Source(path=str(feed)), index, str(tmp_path / "matches.parquet"), keep=["text"])
    matcher, rows = Matcher.load(index), pl.read_parquet(tmp_path / "matches.parquet")
    assert matcher.match_table(pl.read_csv(feed), images=tmp_path, keep=["text"]).equals(rows)
    expected = [asdict(match) for match in matcher.match("Look", tmp_path / "shot.png")]
    with TestClient(create_app(None, None, matcher)) as client:
        answer = client.post("/match", data={"text": "Look"}, files={"image": (tmp_path / "shot.png").read_bytes()})
        assert answer.json() == [row | {"id": None, "rank": rank} for rank, row in enumerate(expected, 1)]
        rows = client.post("/match/batch", json={"posts": [{"id": "a", "text": CLAIMS["quake"]}, {}]}).json()
        assert ({row["id"] for row in rows}, rows[0]["fact_check"]) == ({"a"}, "quake")
        assert client.post("/score", data={"text": "a"}).status_code == 404


def test_a_new_fact_check_reaches_the_cards_and_another_index_wipes_none(index, built, feed, tmp_path):
    def ids(board, post):
        return [match["id"] for match in desks.line_of(board, post)["checks"]]

    board = desks.add(feed, tmp_path / "desk", index=index)
    late = [{"id": "late", "claim": "A shark was swimming on the flooded motorway in Marlow"}]
    indexing.build_index([write_table(tmp_path / "late.csv", late)], index)
    catch_up(board.desk, board.db)
    assert sorted(ids(board, "typed")) == ["late", "shark"]

    other = shutil.copytree(built, tmp_path / "other")
    indexing.build_index([write_table(tmp_path / "a.csv", [{"claim": "Bananas are radios"}])], other, keep_others=False)
    assert sorted(ids(desks.add(feed, tmp_path / "desk", index=other), "typed")) == ["late", "shark"]


def test_the_desks_search_folds_arabic(index, tmp_path):
    texts = ["هجوم الحوثيين", "تصريح للحوثي", "والحـــوثِي يرد", "حوثى ٢٠٣٠", "خبر آخر"]
    board = desks.add(
        write_table(tmp_path / "a.csv", [{"text": text} for text in texts]), tmp_path / "desk", index=index
    )
    assert [len(desks.search(board, query)) for query in ("حوثي", "الحوثي", "2030")] == [4, 4, 1]


def test_a_worker_shares_a_matcher_within_a_job_and_not_with_the_next_version(index):
    first, again, later = (pickle.loads(pickle.dumps(Matcher(index, key))) for key in ("one", "one", "two"))
    assert first is again is not later
    assert later.match(CLAIMS["shark"])[0].claim == CLAIMS["shark"]
