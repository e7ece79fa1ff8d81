"""What users stored with a released eanbs. `make.py` says what each archive holds."""

import json
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from eanbs.preprocessing.ocr.picture_words import installed_models
from eanbs_export.encoders.word_reader import write_int8_reader

FOLDER = Path(__file__).parent
FORMATS = ["format1", "format2", "format3"]
BORROWED = "borrowed.json"


@cache
def borrowed_networks():
    """The bytes of RapidOCR's networks, and of the int8 graph that an export derives from one of them."""
    networks = {step: path.read_bytes() for step, path in installed_models().items()}
    with TemporaryDirectory() as folder:
        write_int8_reader(installed_models()["Rec"], derived := Path(folder) / "int8.onnx")
        return networks | {"Rec int8": derived.read_bytes()}


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    if (folder / BORROWED).exists():
        for path, step in json.loads((folder / BORROWED).read_text()).items():
            (folder / path).write_bytes(borrowed_networks()[step])
    return folder


def describe_desk(board):
    """Each list's posts, with their labels, their marks and their evidence."""
    lists = {view: board.listed(view) for view in ("todo", "disputed")}
    every_card = {card for (card,) in board.db.execute("SELECT card FROM claims")}
    lists["done"] = every_card.difference(*lists.values())
    query = """
        SELECT items.id, items.key, items.claim, first.matches FROM items
        JOIN claims ON claims.id = items.claim JOIN items AS first ON first.id = items.claim WHERE card = ?
    """
    return {
        view: sorted(
            _describe_item(board, item) for card in cards for item in board.db.execute(query, [card]).fetchall()
        )
        for view, cards in lists.items()
    }


def _describe_item(board, item):
    seen = board.db.execute("SELECT seen FROM items WHERE claim = ? AND seen IS NOT NULL", [item["claim"]])
    return [
        [id for (id,) in board.db.execute("SELECT id FROM posts WHERE item = ? ORDER BY created_at", [item["id"]])],
        board.marks.label_of(item["key"]),
        [[mark.who, mark.label] for mark in board.marks.standing(item["key"])],
        [match["check"]["id"] for match in json.loads(item["matches"] or "[]")[:3]],
        sorted({about for (each,) in seen for about in json.loads(each)}),
    ]


def assert_pinned(scores, name, bundle):
    """Check a file of the feed's scores at fp32. Verdicts are not pinned, since a later release may be more careful."""
    pinned = [row for row in _rows(FOLDER / f"{name}.scores.jsonl") if row["bundle"] == bundle]
    assert {row["status"] for row in pinned} == {"ok", "no_image", "bad_image", "no_text", "unscorable"}
    columns = ("id", "p_fake", "status", "agreement", "image_problem", "model")
    for row, expected in zip(_rows(scores), pinned, strict=True):
        assert {key: row[key] for key in columns} == pytest.approx({key: expected[key] for key in columns}, abs=2e-5)


def _rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
