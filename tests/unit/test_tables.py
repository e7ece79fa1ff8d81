import csv
import io
import json
from datetime import date
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eanbs import EanbsError
from eanbs.sources.files import text_files
from eanbs.sources.roles.columns import Columns
from eanbs.sources.tables import read_table
from tests.helpers import write_table

ROWS = [
    {"id": "1234567890123456789", "text": "NA", "label": "fake"},
    {"id": "007", "text": "null", "label": "real"},
    {"id": "=1+1", "text": '=HYPERLINK("x")', "label": "real"},
    {"id": "-4", "text": 'Café; she said "it’s over",\nand left\tearly', "label": "fake"},
]


def read(path, encoding=None, **named):
    return list(read_table(path, Columns(("text",), ("id", "label"), named), encoding))


def read_bytes(tmp_path, content, name="posts.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read(tmp_path / name, **options)


def as_text(rows=ROWS, header=("id", "text", "label"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def write_workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_every_format_keeps_cells_exactly(tmp_path, suffix):
    path = tmp_path / f"posts.{suffix}"
    if suffix == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    elif suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path)
    elif suffix == "xlsx":
        write_workbook(path, [["Read me"]], [["Posts, March"], [], ROWS[0], *(row.values() for row in ROWS)])
    else:
        write_table(path, ROWS, delimiter="\t" if suffix == "tsv" else ",")
    assert read(path) == ROWS


def test_ids_saved_as_numbers_keep_their_digits(tmp_path):
    expected = [{"id": "1234567890123456789", "text": "a"}]
    assert read_bytes(tmp_path, '{"id": 1234567890123456789, "text": "a"}', "a.jsonl") == expected
    pq.write_table(pa.table({"id": [1234567890123456789, None], "text": ["a", "b"]}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [*expected, {"id": "", "text": "b"}]


def test_a_number_formatted_with_zeros_reads_as_it_is_shown(tmp_path):
    book = openpyxl.load_workbook(write_workbook(tmp_path / "a.xlsx", [["id", "text"], [7, "a"]]))
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [{"id": "007", "text": "a"}]


@pytest.mark.parametrize(
    "content",
    [
        as_text(delimiter=";"),
        as_text(delimiter="\t"),
        as_text(quoting=csv.QUOTE_ALL),
        as_text().replace("\r\n", "\r"),
        as_text().encode("utf-8-sig"),
        as_text(delimiter="\t").encode("utf-16"),
        as_text().encode("cp1252"),
        as_text().encode("utf-16-le"),
        "ID,Content,\n" + as_text(),
        "Text\n\nExported,2024-01-01\n" + as_text(),
        "sep=;\n" + as_text(delimiter=";"),
        as_text().replace("007", ",,\r\n   \r\n007") + "\n,,\n",
        as_text(header=("Post ID", "TEXT ", "Label")),
        as_text(ROWS[:2]) + as_text(ROWS[2:]),
    ],
    ids=lambda content: repr(content[:24]),
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    assert read_bytes(tmp_path, content) == ROWS


def test_gbk_is_found_even_after_many_ascii_rows(tmp_path):
    rows = [{"id": str(n), "text": "plain words", "label": "real"} for n in range(30_000)]
    rows.append({"id": "x", "text": "今天北京发生地震，请大家转发", "label": "fake"})
    assert read_bytes(tmp_path, as_text(rows).encode("gbk")) == rows


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", ["Паром затонул у самого берега", "Все пассажиры спасены, сообщает полиция"]),
        ("cp1256", ["غرقت العبارة قرب الشاطئ صباح اليوم", "تم إنقاذ جميع الركاب حسب الشرطة"]),
        ("cp1250", ["Prom zatonął tuż przy brzegu", "Wszyscy pasażerowie są już bezpieczni, mówi właściciel"]),
        ("big5", ["渡輪今天早上在岸邊沉沒了", "警方表示所有乘客都已經獲救"]),
        ("cp949", ["여객선이 오늘 아침 해안에서 침몰했다", "경찰은 승객이 모두 구조되었다고 밝혔다"]),
        ("cp1252", [*["plain words"] * 30_000, "The café is closed"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_encoding_is_found_whatever_its_language(tmp_path, encoding, texts):
    content = as_text([{"text": text} for text in texts], header=["text"]).encode(encoding)
    assert [row["text"] for row in read_bytes(tmp_path, content)] == texts


def test_the_fuller_text_and_the_exact_id_win(tmp_path):
    content = "id,id_str,text,full_text\n1e18,1001,The fer…,The ferry\n2,,Short,\n"
    assert read_bytes(tmp_path, content) == [{"id": "1001", "text": "The ferry"}, {"id": "2", "text": "Short"}]


@pytest.mark.parametrize("post", ["Message | A shark | News", "Date | Text", "body; and; soul"])
def test_a_post_in_a_lone_column_is_no_header(tmp_path, post):
    texts = ["First", "Second", post, "Last"]
    assert [row["text"] for row in read_bytes(tmp_path, "\n".join(["text", *texts]))] == texts


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_lone_carriage_return_ends_no_row(tmp_path, end):
    assert read_bytes(tmp_path, f"text{end}one\rpost{end}two\r\r\n") == [{"text": "one post"}, {"text": "two"}]


def test_a_workbooks_looks_cannot_keep_it_from_being_read(tmp_path):
    with ZipFile(write_workbook(tmp_path / "a.xlsx", [["id", "text"], [date(2024, 1, 31), "a"]])) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    parts["xl/styles.xml"] = (
        parts["xl/styles.xml"].replace(b"<fill>", b"<fill/><fill>").replace(b'family val="2"', b'family val="99"')
    )
    with ZipFile(tmp_path / "a.xlsx", "w") as book:
        for name, content in parts.items():
            book.writestr(name, content)
    assert read(tmp_path / "a.xlsx") == [{"id": "2024-01-31T00:00:00", "text": "a"}]


def test_a_named_encoding_overrides_detection(tmp_path):
    assert read_bytes(tmp_path, "text\nПривет\n".encode("cp1251"), encoding="cp1251") == [{"text": "Привет"}]


@pytest.mark.parametrize("text_last", [False, True])
def test_unmatched_quotes_in_a_tsv_merge_no_rows(tmp_path, text_last):
    texts = ['"opens only', "plain", 'closes only"', '"Quoted" then more', 'he is 6" tall', '"last']
    lines = [("text", "id"), *((text, str(n)) for n, text in enumerate(texts))]
    content = "".join("\t".join(line[::-1] if text_last else line) + "\n" for line in lines)
    assert [row["text"] for row in read_bytes(tmp_path, content, "posts.tsv")] == texts


@pytest.mark.parametrize("content", ['id\ttext\n1\t"a\n\nb"\n2\tc\n', 'text\tid\n"a\n\nb"\t1\nc\t2\n'])
def test_a_quoted_line_break_in_a_tsv_stays_in_its_cell(tmp_path, content):
    assert read_bytes(tmp_path, content, "a.tsv") == [{"id": "1", "text": "a\n\nb"}, {"id": "2", "text": "c"}]


def test_jsonl_takes_half_an_emoji_and_keys_that_come_late(tmp_path):
    content = '{"text": "cut \\ud83d"}\n\n{"Text": null, "id": 5, "label": true}\n'
    assert read_bytes(tmp_path, content, "a.jsonl") == [
        {"text": "cut \ufffd", "id": "", "label": ""},
        {"text": "", "id": "5", "label": "true"},
    ]


def test_a_post_is_never_taken_for_the_header(tmp_path):
    body = "1,first,reply,none\n2,second,tweet,photo\n3,third,text,none\n"
    assert [row["text"] for row in read_bytes(tmp_path, f"uid,content,type,media\n{body}")] == [
        "first",
        "second",
        "third",
    ]
    with pytest.raises(EanbsError, match="no 'text' column"):
        read_bytes(tmp_path, f"id,words,type,media\n{body}")


def test_a_short_row_is_kept_and_named(tmp_path, caplog):
    assert read_bytes(tmp_path, "id,text,label\n1,a\n") == [{"id": "1", "text": "a", "label": ""}]
    assert "Line 2" in caplog.text


def test_a_table_of_images_alone_needs_no_text_column(tmp_path):
    assert read_bytes(tmp_path, "id,label\n1,fake\n", text="") == [{"id": "1", "label": "fake"}]


def test_a_named_column_beats_the_usual_one(tmp_path):
    assert read_bytes(tmp_path, "text,正文\na,b\n", text="正文") == [{"text": "b"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text\ncafé\nit’s\n".encode() + b"cut \xf0\x9f\n", "bytes that are not utf-8"),
        ("a.csv", "text\nМост закрыт ".encode() + b"\xff\n", "bytes that are not utf-8"),
        ("a.csv", "id,text\n", "a header but no rows"),
        ("a.csv", "id,words\n1,a\n", "no 'text' column.*'words'.*--column text="),
        ("a.csv", "id,body,content\n1,a,b\n", "'content' and 'body' could each be the text"),
        ("a.csv", "id,text\n1,a\n2,b, c\n", "Line 3 .* has 3 cells"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', 'line 2 .* unmatched "'),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 .* is not JSON"),
        ("a.jsonl", '["a"]', "not a JSON object"),
        ("a.csv", 'id,text\n1,"He said \\"go\\" today"\n', "line 2 .* backslashes"),
        ("a.jsonl", '{"text": {"a": 1}}', "must hold plain text"),
        ("a.parquet", "id,text\n1,a\n", "not a readable Parquet"),
        ("a.xlsx", "id,text\n1,a\n", "not a readable workbook"),
        pytest.param("a.csv", "text" + ",a" * 20_000 + "\nb\n", "20,001 columns, over the limit", id="wide"),
        ("a.pdf", "id,text\n1,a\n", "Save it as .csv"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(EanbsError, match=cause):
        read_bytes(tmp_path, content, name)


def test_posts_on_two_sheets_are_refused(tmp_path):
    sheet = [["id", "text"], ["1", "a"]]
    with pytest.raises(EanbsError, match="several sheets"):
        read(write_workbook(tmp_path / "a.xlsx", sheet, sheet))


def test_a_line_past_the_limit_is_refused(tmp_path):
    with pytest.raises(EanbsError, match="over the limit"):
        read_bytes(tmp_path, "text\n" + "a" * text_files.MAX_LINE)
