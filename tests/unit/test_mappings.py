"""A table is read in one stated way, alike in every format, and what is not read is named."""

import json
import logging
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eanbs import EanbsError
from eanbs.cli.options import parse_columns
from eanbs.config import Source
from eanbs.scoring.batch import score_file
from eanbs.scoring.detector import Detector
from eanbs.scoring.frames import _as_frame, _records
from eanbs.sources.files.cells import Table, read_count
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs.sources.roles.columns import Columns
from eanbs.sources.roles.mapped_table import MappedTable
from eanbs.sources.survey import Survey
from eanbs.sources.tables import read_table
from tests.helpers import write_table
from tests.tables import rows_of, write_lines

CLAIM = "The ferry has sunk near the harbour"
NAMES = {
    "id": ["id", "Post ID", "tweet_id"],
    "text": ["text", "Content", "full_text", "message", "BODY"],
    "image": ["image", "photo", "Image URL"],
    "url": ["url", "permalink"],
}
EXTRAS = "conversation_id author_id type data items attachments public_metrics uri record user entities reblog kind"
CELLS = st.lists(
    st.sampled_from([*"\n\t,;|\"'", "text", "id", "service", "message", "é", "大桥 ", "word "]), max_size=6
)


@st.composite
def tables(draw):
    """Return a table's rows, and the cells that they must give."""
    names = {role: draw(st.sampled_from(NAMES[role])) for role in NAMES if role == "text" or draw(st.booleans())}
    extras = draw(st.lists(st.sampled_from(EXTRAS.split()), unique=True, max_size=5))
    order = draw(st.permutations([*names.values(), *extras]))
    rows, expected = [], []
    for number in range(draw(st.integers(1, 6))):
        text = "".join(draw(CELLS)) + draw(st.sampled_from([" or so", "text", "id,text"] + [""] * ("id" in names)))
        cells = {
            "id": str(number),
            "text": text.strip(" "),
            "image": f"{number}.jpg",
            "url": f"https://a.example/{number}",
        }
        expected.append({role: cells[role] for role in names})
        own = {names[role]: cells[role] for role in names} | {name: "".join(draw(CELLS)) + "x" for name in extras}
        rows.append({name: own[name] for name in order})
    return rows, expected


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(tables())
def test_a_table_reads_alike_in_every_format_and_every_row_comes_out(tmp_path_factory, table):
    (rows, expected), folder, columns = (
        table,
        tmp_path_factory.getbasetemp(),
        Columns(("text",), ("id", "image", "url")),
    )
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    files = write_table(folder / "a.csv", rows), write_lines(folder / "a.jsonl", rows), folder / "a.parquet"
    frames = (_records(_as_frame(each)) for each in (pl.DataFrame(rows), pl.DataFrame(rows).to_pandas()))
    read = [*(read_table(file, columns) for file in files)]
    read += (MappedTable(Table.with_fixed_columns("a frame", records), columns) for records in frames)
    assert [list(each) for each in read] == [expected] * 5


def told(path, caplog, **source):
    with caplog.at_level(logging.INFO):
        Survey.of(Reader(Source(path=str(path), **source), path.parent, FOR_REVIEW)).warn()
    return caplog.text


def test_the_mapping_is_said_once_and_a_workspace_records_it(tmp_path, caplog, trained):
    for name in "ab":
        write_table(tmp_path / f"{name}.csv", [{"Post ID": "1", "full_text": CLAIM, "text": "", "photo": ""}])
    assert told(tmp_path, caplog).count("a.csv and 1 more: text=full_text or text; id=Post ID; image=photo") == 1
    (line,) = json.loads(trained.summary("ingest").read_text())["mappings"]
    assert line.startswith("posts.csv: text=text; label=label; id=id; image=image")


@pytest.mark.parametrize(
    "page",
    [
        lambda posts: {"message": "ok", "data": posts},
        lambda posts: {"id": "request-7", "message": "Found what you asked for", "result": {"items": posts}},
        lambda posts: {"status": 200, "message": "ok", "stories": posts},
        lambda posts: {"message": "Success", "payload": {"hits": posts}, "warnings": [{"message": "Slow down"}]},
        lambda posts: {"caption": "My feed", "image": "logo.png", "items": posts},
    ],
)
def test_an_envelope_is_no_post(tmp_path, page):
    posts = [{"id": "1", "text": "One", "type": "service"}, {"id": "2", "text": "Two", "items": [{"text": "A part"}]}]
    path = write_lines(
        tmp_path / "a.json", [page(posts), {"message": "ok", "data": []}, {"message": "OK", "data": None}]
    )
    assert [row.text for row in rows_of(path)] == ["One", "Two"]


@pytest.mark.parametrize(
    "more",
    [{"comments": [{"message": "Wow"}], "data": ["a"]}, {"attachments": [{"caption": "A photo"}]}, {"items": []}],
)
@pytest.mark.parametrize("text", [CLAIM, "ok"])
def test_a_post_with_lists_is_no_envelope(tmp_path, more, text):
    posts = [{"id": "1", "message": text} | more, {"post_id": "2", "message": text, "results": [{"text": "Debunked"}]}]
    assert [row.text for row in rows_of(write_lines(tmp_path / "a.jsonl", posts))] == [text] * 2


def test_the_users_own_columns_win_over_a_layout(tmp_path):
    tweet = {"id": "7", "text": CLAIM, "edit_history_post_ids": ["7"], "attachments": {"media": [{"url": "theirs"}]}}
    own, bare = rows_of(write_lines(tmp_path / "a.jsonl", [tweet | {"image_path": "mine", "url": "here"}, tweet]))
    assert (own.cells["image"], own.cells["url"]) == ("mine", "here")
    assert (bare.cells["image"], bare.cells["url"]) == ("theirs", "https://x.com/i/status/7")


@pytest.mark.parametrize("flags", [("TRUE", "false"), ("12", "3.5"), ("WAHR", "N/A")])
def test_flags_and_numbers_are_never_the_text(tmp_path, flags):
    rows = [{"headline": CLAIM, "caption": flag} for flag in flags]
    with pytest.raises(EanbsError, match="--column text=headline"):
        rows_of(write_table(tmp_path / "a.csv", rows))
    rows = [{"body": CLAIM, "text": flag} for flag in flags]
    assert [row.text for row in rows_of(write_table(tmp_path / "a.csv", rows))] == [CLAIM] * 2


@pytest.mark.parametrize("options", [["text=Title,more.body"], ["text=title", "text=more.body"]])
def test_a_text_may_have_several_columns(tmp_path, options):
    records = [{"title": "Ferry", "more": {}}] * 100 + [{"title": "Ferry", "more": {"body": CLAIM}}]
    rows = rows_of(write_lines(tmp_path / "a.jsonl", records), columns=parse_columns(options))
    assert [row.text for row in rows[-2:]] == ["Ferry", f"Ferry\n{CLAIM}"]


def test_unread_sentences_and_counts_are_named(tmp_path, caplog):
    rows = [{"text": CLAIM, "bio": CLAIM, "headline": "", "shares": "7"}] * 100
    rows += [{"text": "Wow", "bio": "", "headline": "渡轮今天早上在岸边沉没了", "shares": "many"}]
    said = told(write_table(tmp_path / "a.csv", rows), caplog)
    assert ("--column text=text,headline" in said, "'bio'" in said, "count of shares" in said) == (True, False, True)


def test_counts_are_read_in_every_spelling():
    spellings = ["1200", "1,200", "1\u202f200", "1.2K", "1.200E+03", "1,2e3", "1200.0"]
    assert list(map(read_count, spellings)) == [1200] * len(spellings)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("uid,words\n1,first\n2,second\nid,text\n3,third\n", "no 'text' column.*'words'"),
        ("uid,words\n1,first\n2,body;id;label\n3,third\n", "no 'text' column.*'words'"),
        ("words\nfirst\nsecond\n\nmessage\nthird\n", "no 'text' column.*'words'"),
        ("id,text\n1,first\ntext,id\nsecond,2\n", "second header"),
        ("[05/03/2024, 09:15:02] Ann: Have you heard, it sank\n", "WhatsApp's exports are not read"),
    ],
)
def test_no_later_row_becomes_the_header(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(EanbsError, match=cause):
        rows_of(tmp_path / "a.csv")


def test_two_foreign_paths_never_become_one_file(tmp_path):
    (tmp_path / "1.jpg").write_bytes(b"x")
    rows = [{"text": "a", "image": "/theirs/fake/1.jpg"}] * 2
    assert len(rows_of(write_table(tmp_path / "a.csv", rows))) == 2
    for other in ("/theirs/real/1.jpg", tmp_path / "1.jpg"):
        with pytest.raises(EanbsError, match="would both be"):
            rows_of(write_table(tmp_path / "a.csv", [*rows, {"text": "b", "image": other}]))


def test_a_kept_column_keeps_its_type_and_excel_shows_accents(tmp_path, trained, detector):
    kept = {
        "likes": pa.array([2**62 + 1, None]),
        "share": [0.1, None],
        "seen": [True, False],
        "at": [datetime(2030, 1, 2, 3, 4, 5, 6, UTC), None],
        "day": [date(2030, 1, 2), None],
        "price": [Decimal("1.50"), None],
        "tags": [["é", "b"], []],
        "by": [{"name": "Zoë", "age": 7}, None],
        "note": ["", None],
    }
    pq.write_table(table := pa.table({"text": ["Déjà vu", "b"], **kept}), tmp_path / "a.parquet")
    for out in ("s.parquet", "s.csv", "s.csv"):
        score_file(
            Source(path=str(tmp_path / "a.parquet")),
            Detector.load(trained.bundle, lazy=True),
            str(tmp_path / out),
            keep=[*kept],
        )
    assert pq.read_table(tmp_path / "s.parquet", columns=[*kept]).equals(
        pq.read_table(tmp_path / "a.parquet", columns=[*kept])
    )
    assert (tmp_path / "s.csv").read_bytes().startswith("\ufeffid,".encode())

    assert detector.predict_table(table, keep=[*kept]).select([*kept]).equals(table.select([*kept]))
    frame = table.to_pandas().set_axis([7, 3])
    assert detector.predict_table(frame, keep=[*kept])[[*kept]].equals(frame[[*kept]])
