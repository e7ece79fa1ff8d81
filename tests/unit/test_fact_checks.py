import json
import shutil

import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.encoders.encoder import Encoder
from eanbs.fact_checks.index import Description, load_table
from eanbs.fact_checks.job import match_file
from eanbs.fact_checks.reading import FactCheck, read_fact_checks
from eanbs.hashing import hash_file
from eanbs_export import index as indexing
from tests import desks, screenshots
from tests.helpers import break_int8, write_table

CLAIMS = {
    "shark": "A photograph shows a shark swimming on a flooded motorway in Marlow.",
    "bleach": "Drinking diluted bleach cures seasonal influenza within two days.",
    "quake": "气象局预测今晚将发生八级地震",
}
URL = "https://checks.example/shark"
EXPECTED = FactCheck("", CLAIMS["shark"], "No shark", "", "False", "Checks", "2030-01-31", URL)
REVIEW = {
    "@type": "ClaimReview",
    "claimReviewed": CLAIMS["shark"],
    "name": "No shark",
    "reviewRating": {"@type": "Rating", "ratingValue": 1, "alternateName": "False"},
    "author": [{"@type": "Organization", "name": "Checks"}],
    "datePublished": "2030-01-31",
    "url": URL,
}
ANSWER = {
    "publisher": {"name": "Checks"},
    "url": URL,
    "title": "No shark",
    "reviewDate": "2030-01-31",
    "textualRating": "False",
}


@pytest.mark.parametrize(
    "document",
    [
        REVIEW,
        [REVIEW | {"claimReviewed": {"@value": CLAIMS["shark"], "@language": "en"}, "author": "Checks"}],
        {"@graph": [{"@type": "WebPage", "name": "A page"}, REVIEW, {"@type": "ClaimReview"}]},
        {"@type": "DataFeed", "dataFeedElement": [{"item": [REVIEW]}, {"item": None}]},
        {"claims": [{"text": CLAIMS["shark"], "claimant": "A post", "claimReview": [ANSWER]}], "nextPageToken": "x"},
    ],
)
def test_each_published_form_gives_the_same_fact_check(document, tmp_path):
    (path := tmp_path / "checks.json").write_text(json.dumps(document, indent=1))
    assert read_fact_checks(path) == [EXPECTED]


def test_a_table_needs_only_id_and_claim(tmp_path):
    full = {
        "ID": "7",
        "Claim": "c",
        "Title": "t",
        "Summary": "s",
        "Rating": "r",
        "Publisher": "p",
        "Date": "d",
        "Link": "u",
    }
    assert read_fact_checks(write_table(tmp_path / "a.csv", [full])) == [FactCheck(*"7ctsrpdu")]
    assert read_fact_checks(write_table(tmp_path / "a.csv", [{"id": "007", "claim": "c"}])) == [FactCheck("007", "c")]
    with pytest.raises(EanbsError, match=r"no 'claim' column.*id and claim"):
        read_fact_checks(write_table(tmp_path / "a.csv", [{"id": "1", "words": "c"}]))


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
    match_file(Source(path=str(feed)), index, str(out := tmp_path / "matches.csv"))
    matches = pl.read_csv(out)
    assert matches.columns == ["id", "rank", "fact_check", "similarity", "same_claim", "rating", "url"]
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
    assert [check.id[: len(URL) + 1] for check in load_table(index)[0][3:]] == [URL, f"{URL}#"]
    with pytest.raises(EanbsError, match="different claims have the id"):
        indexing.build_index([write_table(tmp_path / "a.csv", [{"id": "shark", "claim": CLAIMS["bleach"]}])], index)


@pytest.mark.parametrize("name", ["fact_checks.parquet", "tokenizer.json"])
def test_a_damaged_index_is_refused_by_name(index, feed, name, tmp_path):
    (index / name).write_bytes(b"oops")
    with pytest.raises(EanbsError, match=f"{name} is .*damaged"):
        match_file(Source(path=str(feed)), index, str(tmp_path / "matches.csv"))


def test_matching_checks_int8_at_load_and_an_index_has_no_graph_that_it_never_loads(index, feed, tmp_path, caplog):
    assert not list(index.glob("*fp16*"))
    break_int8(index, "text")
    description = Description.load(index)
    description.files["text.int8.onnx"] = hash_file(index / "text.int8.onnx")
    description.save(index)
    assert match_file(Source(path=str(feed)), index, str(tmp_path / "matches.csv")) == 3
    assert "int8 fails the probes" in caplog.text


def test_a_desk_works_with_an_index_alone_and_a_match_changes_no_verdict(index, feed, trained, tmp_path):
    alone = desks.card_of(desks.add(feed, tmp_path / "alone", index=index), "shown")["claims"][0]
    assert (alone["heading"], alone["matches"][0]["claim"]) == ("Not scored", CLAIMS["bleach"])
    with_index, without = (
        desks.card_of(desks.add(feed, tmp_path / name, trained.bundle, given), "typed")["claims"][0]
        for name, given in (("both", index), ("bundle", None))
    )
    assert with_index["matches"][0]["same_claim"]
    assert with_index | {"matches": []} == without
