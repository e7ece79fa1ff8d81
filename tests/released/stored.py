"""What users stored with a released eanbs. `make.py` says what each archive holds."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from eanbs.preprocessing.picture_words import installed_models
from tests import desks

FOLDER = Path(__file__).parent
FORMATS = ["format1", "format2"]
BORROWED = "borrowed.json"


def unpack(name, folder):
    with tarfile.open(FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    if (folder / BORROWED).exists():
        for path, step in json.loads((folder / BORROWED).read_text()).items():
            shutil.copyfile(installed_models()[step], folder / path)
    return folder


def describe_desk(board):
    """Each list's posts, with their labels, their marks and their evidence."""
    return {
        view: sorted(
            [
                [post["id"] for post in item["posts"]],
                item["label"],
                [[mark["who"], mark["label"]] for mark in item["marks"]],
                [match["id"] for match in claim["matches"]],
                sorted(claim["seen"]),
            ]
            for card in desks.cards(board, view)
            for claim in card["claims"]
            for item in claim["items"]
        )
        for view in ("todo", "disputed", "done")
    }


def assert_pinned(scores, name, bundle):
    """Check a file of the feed's scores at fp32. Verdicts are not pinned, since a later release may be more careful."""
    pinned = [row for row in _rows(FOLDER / f"{name}.scores.jsonl") if row["bundle"] == bundle]
    assert {row["status"] for row in pinned} == {"ok", "no_image", "bad_image", "no_text", "unscorable"}
    columns = ("id", "p_fake", "status", "agreement", "image_problem", "model")
    for row, expected in zip(_rows(scores), pinned, strict=True):
        assert {key: row[key] for key in columns} == pytest.approx({key: expected[key] for key in columns}, abs=2e-5)


def _rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
