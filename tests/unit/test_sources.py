from datetime import UTC, datetime

import pytest

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.post import ImageProblem
from eanbs.sources.image_files import ImageRoot
from eanbs.sources.reader import FOR_SCORING, FOR_TRAINING, Reader
from eanbs.sources.roles.dates import parse_dates
from eanbs.sources.roles.labels import label_meanings
from eanbs.sources.survey import Survey
from tests.helpers import write_table


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x")
    return path


def reader(path, **source):
    return Reader(Source(path=str(path), **source), path.parent, FOR_SCORING)


def test_mediaeval_is_read_as_published(tmp_path):
    dev, test = touch(tmp_path / "devset/images/sandyA_fake_01.jpg"), touch(tmp_path / "testset/x/Nepal/nepal_01.png")
    header = "tweetId\ttweetText\tuserId\timageId(s)\tusername\ttimestamp\tlabel\n"
    (tmp_path / "devset/tweets.txt").write_text(header + '1\t"one\\ntwo\tu\tgone_1, sandyA_fake_01\tn\tt\thumor\n')
    (tmp_path / "testset/tweets.txt").write_text(header + '2\t"quoted"\tu\tnepal_01 \tn\tt\treal\n')
    rows = list(Reader(Source(path=str(tmp_path), format="mediaeval"), tmp_path, FOR_TRAINING))
    assert [(row.id, row.cells["text"], row.cells["label"], row.cells["split"], row.images) for row in rows] == [
        ("1", '"one\ntwo', "fake", "train", (ImageProblem.MISSING, dev)),
        ("2", '"quoted"', "real", "test", (test,)),
    ]
    assert rows[1].cells["event"] == "nepal"
    assert [row.cells["split"] for row in reader(tmp_path / "testset", format="mediaeval")] == ["test"]


def test_weibo_is_read_as_published(tmp_path):
    image = touch(tmp_path / "rumor_images/b.jpg")
    fields = "|user" * 14
    content = f"\ufeff11{fields}\nhttp://h/a.jpg|http://h/b.jpg|null\n地震了\n12{fields}\nnull\n"
    touch(tmp_path / "tweets/train_rumor.txt").write_text(content, encoding="utf-8")
    assert [
        (row.id, row.cells["text"], row.cells["label"], row.images) for row in reader(tmp_path, format="weibo")
    ] == [
        ("11", "地震了", "rumor", (ImageProblem.MISSING, image)),
        ("12", "", "rumor", ()),
    ]


def test_rows_without_an_id_column_are_numbered(tmp_path):
    (tmp_path / "a.csv").write_text("text\na\n\nb\n")
    assert [row.id for row in reader(tmp_path / "a.csv")] == ["1", "2"]


def test_rounded_ids_are_kept_and_named(tmp_path, caplog):
    table = write_table(tmp_path / "a.csv", [{"id": "1.23E+18", "text": text} for text in "ab"])
    survey = Survey.of(reader(table))
    survey.warn()
    assert survey.rows == 2
    assert "a spreadsheet rounded them" in caplog.text


def test_a_wrong_image_root_is_refused_with_the_path_tried(tmp_path, caplog):
    table = write_table(tmp_path / "a.csv", [{"text": "a", "image": f"{n}.jpg"} for n in range(12)])
    with pytest.raises(EanbsError, match=f"{tmp_path}/0.jpg.*--images"):
        Survey.of(reader(table)).require_right_image_root()
    touch(tmp_path / "pictures/0.jpg")
    survey = Survey.of(reader(table, images=str(tmp_path / "pictures")))
    survey.require_right_image_root()
    survey.warn()
    assert "11 of 12 posts" in caplog.text


@pytest.mark.parametrize(
    "cell",
    [
        "img/a, b.jpg",
        "img\\a, b.jpg",
        ".\\img\\a, b.jpg",
        "C:\\Users\\me\\data\\img\\a, b.jpg",
        " img/a, b.jpg ",
        "/on/another/machine/img/a, b.jpg",
        "file:///elsewhere/img/a,%20b.jpg",
        "img/a, b",
    ],
)
def test_paths_in_any_spelling_find_the_file(tmp_path, cell):
    file = touch(tmp_path / "img/a, b.jpg")
    assert ImageRoot(tmp_path).files_in_cell(cell) == (file,)


@pytest.mark.parametrize(
    "cell", ["x.jpg|a.jpg", "x.jpg; a.jpg", "x.jpg,a.jpg", '["x.jpg", "a.jpg"]', "['x.jpg', 'a.jpg']"]
)
def test_a_cell_may_list_images(tmp_path, cell):
    file = touch(tmp_path / "a.jpg")
    assert ImageRoot(tmp_path).files_in_cell(cell) == (ImageProblem.MISSING, file)


def test_nothing_outside_the_root_is_found(tmp_path):
    outside = touch(tmp_path / "outside.jpg")
    touch(tmp_path / "root/outside.jpg")  # A path that exists here is never taken for another machine's.
    touch(tmp_path / "root/a.jpg").with_name("link.jpg").symlink_to(outside)
    root = ImageRoot(tmp_path / "root")
    assert {root.find(name) for name in ("../outside.jpg", str(outside), "link.jpg")} == {ImageProblem.OUTSIDE_ROOT}
    assert {root.find(name) for name in ("a\0.jpg", "x" * 5000)} == {ImageProblem.MISSING}


@pytest.mark.parametrize("values", [("0", "1"), ("TRUE", "false"), ("fake", "satire")])
def test_labels_that_could_mean_either_are_refused(values):
    with pytest.raises(EanbsError, match="--fake VALUE and --real VALUE"):
        label_meanings(values, Source(path="a.csv"))


def test_labels_in_any_spelling_are_understood():
    source = Source(path="a.csv", fake=["0"], real=["1", "true"])
    values = {"0": 1, "1.0": 0, "True": 0, " Fake. ": 1, "NON-RUMOUR": 0, "": None}
    assert label_meanings(values, source) == values


@pytest.mark.parametrize(
    "spelling",
    [
        "2015-01-18T14:30:00Z",
        "2015-01-18 20:00:00+05:30",
        "Sun Jan 18 14:30:00 +0000 2015",
        "18/01/2015 14:30",
        "1/18/2015 2:30 PM",
        "18.01.2015 14:30",
        "2015/1/18 14:30",
        "2015年1月18日 14:30",
        "18 Jan 2015 14:30",
        "1421591400",
        "1421591400000",
        "42022.6041666667",
        "2015-01-18 22:30:00 UTC+8",
        "2015-01-18 09:00 UTC-05:30",
        "Sun Jan 18 2015 22:30:00 GMT+0800 (China Standard Time)",
        "2015-01-18 15:30:00 CET",
        "201501181430",
        "1421591400000000",
        "1/18/15 14:30",
    ],
)
def test_the_usual_date_spellings_agree(spelling):
    assert parse_dates([spelling, ""]) == ([datetime(2015, 1, 18, 14, 30, tzinfo=UTC), None], None)


def test_day_and_month_are_settled_by_the_column_or_not_at_all():
    assert parse_dates(["01/02/2024", "13/02/2024"])[0][0].month == 2
    assert parse_dates(["01/02/2024", "02/13/2024"])[0][0].month == 1
    instants, problem = parse_dates(["01/02/2024"])
    assert instants == [None]
    assert "day or the month first" in problem


def test_a_huge_image_cell_is_not_searched(tmp_path):
    assert ImageRoot(tmp_path).files_in_cell("a.jpg," * 300_000) == (ImageProblem.TOO_LARGE,)


def test_a_two_digit_year_is_settled_by_the_column_or_named():
    assert parse_dates(["24-02-15", "24-13-01"])[0] == [None, None]
    assert [instant.date().isoformat() for instant in parse_dates(["02-01-15", "02-13-15"])[0]] == [
        "2015-02-01",
        "2015-02-13",
    ]
    assert parse_dates(["24-01-31"])[0][0] in (None, datetime(2024, 1, 31, tzinfo=UTC))
    for value, cause in (("15-02-14", "two digits"), ("2024-05-01 10:00 IST", "zone IST"), ("240131", "bare number")):
        instants, problem = parse_dates([value])
        assert instants == [None]
        assert cause in problem


def test_a_mediaeval_folders_name_makes_no_test_posts(tmp_path):
    touch(tmp_path / "mediaeval_latest/tweets.txt").write_text("tweetId\ttweetText\n1\ta\n")
    assert [row.cells["split"] for row in reader(tmp_path / "mediaeval_latest", format="mediaeval")] == ["train"]


def test_ids_that_were_rounded_to_zeros_show_when_two_posts_share_one(tmp_path):
    rows = [{"id": "4750000000000010", "text": "a"}, {"id": "4750000000000010", "text": "a"}]
    assert Survey.of(reader(write_table(tmp_path / "a.csv", rows))).rounded_ids == 0
    assert Survey.of(reader(write_table(tmp_path / "a.csv", [*rows, rows[0] | {"text": "b"}]))).rounded_ids == 1


def test_urls_are_named_as_such_with_the_command_that_fetches_them(tmp_path):
    table = write_table(tmp_path / "a.csv", [{"text": "a", "image_url": f"https://a.example/{n}"} for n in range(12)])
    with pytest.raises(EanbsError, match=r"are URLs.*eanbs fetch"):
        Survey.of(reader(table)).require_right_image_root()
