"""Tables that are nested, compressed or partitioned, or that hold their own pictures."""

import base64
import bz2
import gzip
import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eanbs import EanbsError
from eanbs.sources.files import json_files, text_files
from eanbs.sources.image_cells import names_in_cell
from eanbs.sources.reader import FOR_TRAINING
from tests.helpers import build, encoded, picture, text_posts
from tests.tables import rows_of, write_lines

TEXT, PHOTO = "The ferry has sunk", "https://img.example/w_1,h_2/a.jpg"


def test_a_path_reaches_a_nested_field_in_json_and_parquet(tmp_path):
    records = [{"item": {"words": TEXT, "by": {"name": "ann"}}}]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", write_lines(tmp_path / "a.jsonl", records)):
        (row,) = rows_of(path, keep=["item.by.name", "text"], columns={"text": "item.words"})
        assert list(row.cells.values()) == [TEXT, "ann", TEXT]
        with pytest.raises(EanbsError, match=r"no 'item\.wrods' column"):
            rows_of(path, columns={"text": "item.wrods"})


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("zst", lambda content: pa.compress(content, "zstd", asbytes=True))],
)
def test_a_compressed_table_is_read_unless_it_is_cut_short(tmp_path, suffix, compress):
    rows = text_posts(300)
    (path := tmp_path / f"a.csv.{suffix}").write_bytes(compress(pl.DataFrame(rows).write_csv().encode("utf-16")))
    assert [row.text for row in rows_of(tmp_path)] == [row["text"] for row in rows]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(EanbsError, match="Cannot unpack"):
        rows_of(path)


def test_a_large_document_and_a_bomb_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_DOCUMENT", 1000)
    monkeypatch.setattr(text_files, "ALWAYS_UNPACKED", 1000)
    (tmp_path / "a.json").write_text(json.dumps(text_posts(50), indent=1))
    with pytest.raises(EanbsError, match="over 1,000 characters"):
        rows_of(tmp_path / "a.json")
    assert len(rows_of(write_lines(tmp_path / "lines.json", text_posts(50)))) == 50
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text\n" + b"\n" * 10**7))
    with pytest.raises(EanbsError, match="unpacks to over 200 times"):
        rows_of(tmp_path / "a.csv.gz")


def test_partitioned_parquet_gets_its_folders_values(tmp_path):
    rows = text_posts(6)
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "posts", partition_cols=["label"])
    (tmp_path / "posts/_SUCCESS").touch()
    read = {row.id: row.cells["label"] for row in rows_of(tmp_path / "posts", FOR_TRAINING)}
    assert read == {row["id"]: row["label"] for row in rows}


def test_a_picture_may_lie_inside_the_table(tmp_path):
    content = encoded(picture(0))
    uri = f"data:image/png;base64,{base64.b64encode(content).decode()}"
    for value in (content, [content], {"bytes": content, "path": "gone.png"}, uri):
        pq.write_table(pa.table({"text": ["a"], "image": [value]}), tmp_path / "a.parquet")
        assert rows_of(tmp_path / "a.parquet")[0].images == (content,)
    pl.DataFrame({"text": ["a"], "image": [f"{uri}|{uri}"]}).write_csv(tmp_path / "a.csv")
    assert rows_of(tmp_path / "a.csv")[0].images == (content, content)


def test_hugging_faces_parquet_is_ingested_with_its_named_labels(tmp_path, networks):
    images = [{"bytes": encoded(picture(number)), "path": None} for number in range(3)]
    features = {"info": {"features": {"label": {"names": ["fake", "real"], "_type": "ClassLabel"}}}}
    table = pa.table({"text": ["a", "b", "c"], "image": images, "label": [0, 1, -1]})
    (tmp_path / "set/data").mkdir(parents=True)
    (tmp_path / "set/dataset_info.json").write_text("{}")
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "set/data/train-0.parquet"
    )
    rows = pl.read_parquet(build(tmp_path / "work", tmp_path / "set", networks, until="quality").screened)
    assert (rows["label"].to_list(), rows["image"].n_unique()) == ([1, 0, None], 3)
    assert rows_of(tmp_path / "set", FOR_TRAINING, fake=["0"], real=["1"])[0].cells["label"] == "0"


@pytest.mark.parametrize("form", ["{0}|{0}", "{0}, {0}", "{0} {0}", "['{0}', '{0}']", '[{{"url": "{0}"}}, "{0}"]'])
def test_a_list_of_urls_is_parted_only_between_them(form):
    assert names_in_cell(form.format(PHOTO)) == [PHOTO, PHOTO]
