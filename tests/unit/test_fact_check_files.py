import json
from dataclasses import replace
from pathlib import Path

import pytest

from eanbs import EanbsError
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.merging import Merger, name_source
from eanbs.fact_checks.reading import read_fact_checks, read_files
from tests.helpers import write_table
from tests.reviews import ANSWER, CLAIMS, EXPECTED, REVIEW, URL


@pytest.mark.parametrize(
    "document",
    [
        REVIEW,
        [REVIEW | {"claimReviewed": {"@value": CLAIMS["shark"], "@language": "en"}, "author": "Checks"}],
        {"@graph": [{"@type": "WebPage", "name": "A page"}, REVIEW, {"@type": "ClaimReview"}]},
        {"@type": "DataFeed", "dataFeedElement": [{"item": [REVIEW]}, {"item": None}]},
        REVIEW | {"claimReviewed": {"@type": "Claim", "text": CLAIMS["shark"]}},
        {
            "@graph": [
                {"@id": "#us", "name": "Checks"},
                {"@id": "#rating", "alternateName": "False"},
                REVIEW | {"author": {"@id": "#us"}, "reviewRating": {"@id": "#rating"}},
            ]
        },
        {"claimReviewed": CLAIMS["shark"], "url": "https://hoax.example", "reviews": [ANSWER]},
        {"claims": [{"text": CLAIMS["shark"], "claimant": "A post", "claimReview": [ANSWER]}], "nextPageToken": "x"},
    ],
)
def test_each_published_form_gives_the_same_fact_check(document, tmp_path):
    (path := tmp_path / "checks.json").write_text(json.dumps(document, indent=1))
    assert read_fact_checks(path) == [EXPECTED]


def test_a_table_needs_only_a_claim(tmp_path):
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
    assert read_fact_checks(write_table(tmp_path / "a.csv", [{"claimReviewed": "c"}])) == [FactCheck("", "c")]
    own = write_table(tmp_path / "a.csv", [{"words": "c", "says": "r", "date": "45356"}])
    assert read_fact_checks(own, {"claim": "words", "rating": "says"}) == [
        FactCheck("", "c", rating="r", date="2024-03-05")
    ]
    with pytest.raises(EanbsError, match=r"no 'claim' column.*--column claim="):
        read_fact_checks(write_table(tmp_path / "a.csv", [{"id": "1", "words": "c"}]))


def test_a_folder_gives_its_pages_and_names_what_it_does_not_read(tmp_path, caplog):
    page = REVIEW | {"reviewRating": {"ratingValue": 1}, "claimReviewed": ["One claim", "Another"]}
    (tmp_path / "a.html").write_text(f'<p>Hello<script type="application/ld+json">{json.dumps(page)}</script>')
    (tmp_path / "b.json").write_text('{"@graph": [{"@type": "NewsArticle", "headline": "About us"}]}')
    (tmp_path / "c.txt").write_text("A note")
    write_table(tmp_path / "d.csv", [{"claim": "A third", "language": "en"}])
    found = [(check.claim, check.rating) for _, checks in read_files(tmp_path, {}) for check in checks]
    assert found == [("One claim", "1 of 5"), ("Another", "1 of 5"), ("A third", "")]
    assert all(name in caplog.text for name in ("b.json is not read", "c.txt is not read", "not read: language"))


OLD = FactCheck("", "The harbour brige is closed for a year", rating="True", date="2030-01-02", url=URL)
NEW = replace(OLD, claim="The harbour bridge is closed for a year", rating="False", date="2030-02-02")
MAYOR = FactCheck("1", "A video shows the mayor of Ulmport asleep", rating="False")


@pytest.mark.parametrize(
    ("files", "ratings"),
    [
        ({"a": [OLD], "b": [NEW]}, ["False"]),
        ({"a": [NEW, OLD]}, ["False"]),
        ({"a": [NEW], "b": [OLD]}, ["False"]),
        ({"a": [OLD], "b": [replace(NEW, claim="No traffic may cross until next winter")]}, ["False"]),
        ({"a": [replace(OLD, id="7")], "b": [replace(NEW, id="8")]}, ["False"]),
        ({"a": [OLD, replace(NEW, date=OLD.date)]}, ["True", "False"]),
        ({"a": [OLD], "b": [replace(NEW, date=OLD.date)]}, ["True", "False"]),
        (
            {"a": [MAYOR], "b": [FactCheck("1", "A video shows the mayor of Valdoria asleep", rating="True")]},
            ["False", "True"],
        ),
        ({"a": [MAYOR], "b": [replace(MAYOR, rating="Mixed")]}, ["False", "Mixed"]),
        ({"a": [FactCheck("", "A claim", rating=each, publisher=each) for each in "AB"]}, ["A", "B"]),
        ({"a": [OLD], "b": [replace(NEW, url=f"{URL}/?utm_source=feed#review")]}, ["False"]),
        ({"a": [replace(OLD, url=f"{URL}?id=1")], "b": [replace(NEW, url=f"{URL}?id=1&utm_source=feed")]}, ["False"]),
        (
            {"a": [replace(OLD, id="1"), replace(NEW, id="2", claim="The town bridge is sold for a song")]},
            ["True", "False"],
        ),
    ],
)
def test_the_newest_review_at_a_link_wins_and_no_table_replaces_anothers(files, ratings):
    merger = Merger({})
    for _ in range(2):
        for source, checks in files.items():
            merger.add(name_source(Path(source), Path()), checks)
        assert [each.check.rating for each in merger.by_id.values()] == ratings


@pytest.mark.parametrize("moved", ["the project", "the table", "from 0.4.0"])
def test_a_corrected_row_replaces_its_earlier_version_after_a_move(tmp_path, moved):
    before, index = (
        name_source(tmp_path / "a/checks.csv", tmp_path / "a/index"),
        "a/index" if moved == "the table" else "b/index",
    )
    (merger := Merger({})).add(before[:8] if moved == "from 0.4.0" else before, [MAYOR])
    corrected = replace(MAYOR, rating="True", claim=MAYOR.claim + " at work" * (moved == "the project"))
    merger.add(name_source(tmp_path / "b/checks.csv", tmp_path / index), [corrected])
    assert [each.check for each in merger.by_id.values()] == [corrected]


@pytest.mark.parametrize(
    "document",
    [
        {"claimReviewed": "c", "mainEntityOfPage": URL, "reviewRating": {"name": "False"}},
        {"claimReviewed": "c", "mainEntityOfPage": {"@type": "WebPage", "@id": URL}, "reviewRating": {"name": "False"}},
        {"claimReviewed": "c", "url": URL, "itemReviewed": {"author": {"sameAs": URL}}, "rating": "False"},
        {
            "claimReviewMarkupPages": [
                {"pageUrl": URL, "claimReviewMarkups": [{"claimReviewed": "c", "rating": {"textualRating": "False"}}]}
            ]
        },
    ],
)
def test_a_review_keeps_its_link_and_its_rating_wherever_they_stand(tmp_path, document):
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    assert read_fact_checks(path) == [FactCheck("", "c", rating="False", url=URL)]
