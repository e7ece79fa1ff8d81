"""The source formats: a user's own tables, and the MediaEval and Weibo datasets as published."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from eanbs.errors import EanbsError, Option
from eanbs.post import ImageFile, ImageProblem
from eanbs.sources.files.cells import Cells, EmptyTable
from eanbs.sources.files.text_files import read_lines
from eanbs.sources.image_cells import is_data_uri, names_in_cell
from eanbs.sources.image_files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, ImageRoot
from eanbs.sources.roles.columns import Columns
from eanbs.sources.roles.mapped_table import MappingReport
from eanbs.sources.tables import PARQUET, has_table_name, is_table, read_table
from eanbs.storage.changes import is_junk

_WEIBO_FIELDS = 15
_OTHER_DATA = (
    *(".xls", ".xlsb", ".ods", ".numbers", ".xml", ".sqlite", ".arrow", ".feather", ".avro", ".orc", ".pkl"),
    *(".gz", ".zst", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z", ".rar"),
)
_DESCRIPTIONS = ("dataset_info.json", "dataset_infos.json", "dataset-metadata.json", "datapackage.json")
_NO_POSTS = (".md", ".log", ".ini", *VIDEO_SUFFIXES)

RawRows = Iterator[tuple[Cells, tuple[ImageFile, ...]]]
"""Each row's cells, with the files of the images that it names."""


@dataclass(frozen=True)
class Files:
    """A source's files, and what is needed to read them."""

    path: Path
    tables: list[Path]
    images: ImageRoot
    columns: Columns
    encoding: str | None
    report: MappingReport

    def rows_of(self, path: Path, quoting: bool = True) -> Iterator[Cells]:
        return self.report.noting(read_table(path, self.columns, self.encoding, quoting))


def _find_own_tables(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = (each for each in path.iterdir() if each.name not in _DESCRIPTIONS)
    tables = sorted([*filter(is_table, entries), *_partitions(path)], key=str)
    if not tables:  # Hugging Face and Spark may keep all their files in folders of any name.
        tables = sorted((each for each in path.rglob("*") if _is_parquet_part(each, path)), key=str)
    if unreadable := [each for each in other_files(path) if each.suffix.lower() in _OTHER_DATA]:
        raise EanbsError(
            f"{unreadable[0]} may hold posts, but cannot be read. Save it as .csv, .jsonl or .parquet, "
            "or move it out of the folder."
        )
    if not tables:
        raise EanbsError(f"{path} holds no table. Name one, or give the set's ", Option("format"), ".")
    return tables


def _partitions(folder: Path) -> Iterator[Path]:
    """Yield the Parquet files in the folders below that are named like `day=2030-01-31` or `posts.parquet`."""
    for inner in folder.iterdir():
        if ("=" in inner.name or inner.suffix.lower() in PARQUET) and inner.is_dir():
            yield from (each for each in inner.rglob("*") if _is_parquet_part(each, folder))


def _is_parquet_part(path: Path, folder: Path) -> bool:
    is_unfinished = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    return path.suffix.lower() in PARQUET and not is_unfinished and not path.is_dir()


def other_files(folder: Path) -> list[Path]:
    """List the files in a source folder that are not tables, media, or incidental files such as logs."""
    named = (path for path in folder.iterdir() if not path.name.startswith((".", "_")) and not is_junk(path.name))
    others = (
        path for path in named if not has_table_name(path) and path.suffix.lower() not in (*IMAGE_SUFFIXES, *_NO_POSTS)
    )
    return sorted(filter(lambda path: not path.is_dir(), others), key=str)


def _read_own_tables(files: Files) -> RawRows:
    empty = []
    for table in files.tables:
        try:
            rows = files.rows_of(table)
        except EmptyTable as error:  # One empty file among hourly exports is not an error.
            empty.append(error)
            continue
        for cells in rows:
            images = files.images.files_in_cell(cells.get("image", ""))
            if any(isinstance(image, bytes) for image in images):  # Drop the data URIs, now decoded.
                cells["image"] = json.dumps([name for name in names_in_cell(cells["image"]) if not is_data_uri(name)])
            yield cells, images
    if len(empty) == len(files.tables):
        raise empty[0]


def _find_published_tables(folder: Path, pattern: str, example: str) -> list[Path]:
    """Find the files below `folder` whose names match, and put those of the test split last."""
    if not folder.is_dir():
        raise EanbsError(f"{folder} is a file. For a published set, name its folder.")
    tables = [path for path in folder.rglob("*.txt") if re.fullmatch(pattern, path.name)]
    if not tables:
        raise EanbsError(f"{folder} holds no file such as {example}. Name the set's folder as published.")
    return sorted(tables, key=lambda table: (_holds_test_posts(table, folder), table))


def _holds_test_posts(table: Path, folder: Path) -> bool:
    # The folder's own name counts only if the user named the test folder itself.
    start = folder.parent if table.parent == folder else folder
    return bool(re.search("(?<![a-z])test", str(table.relative_to(start)).lower()))  # Not "latest" or "contest".


def _find_mediaeval_tables(folder: Path) -> list[Path]:
    tables = _find_published_tables(folder, r"(?i)(tweets|posts)\w*\.txt", "tweets.txt or posts.txt")
    # MediaEval 2016 ships the test posts twice: with and without their labels.
    return [table for table in tables if table.with_stem(f"{table.stem}_groundtruth") not in tables]


def _read_mediaeval(files: Files) -> RawRows:
    images = files.images.files_by_stem()
    for table in files.tables:
        split = "test" if _holds_test_posts(table, files.path) else "train"
        for cells in files.rows_of(table, quoting=False):
            names = [name.strip().lower() for name in cells.get("image", "").split(",") if name.strip()]
            cells["event"] = _mediaeval_event(names[0]) if names else ""
            cells["text"] = cells.get("text", "").replace("\\n", "\n")
            cells["split"] = split
            if cells.get("label", "").strip() == "humor":  # The official task counts it as fake.
                cells["label"] = "fake"
            yield cells, tuple(images.get(name, ImageProblem.MISSING) for name in names)


def _mediaeval_event(image_name: str) -> str:
    event = re.sub(r"_(fake|real|video).*|_\d+$", "", image_name)
    return "sandy" if event in ("sandya", "sandyb") else event


def _find_weibo_tables(folder: Path) -> list[Path]:
    return _find_published_tables(folder, r"(train|test)_(rumor|nonrumor)\.txt", "train_rumor.txt")


def _read_weibo(files: Files) -> RawRows:
    """Read files in which a post takes three lines: its details, its images' links and its text."""
    images = files.images.files_by_stem()
    for table in files.tables:
        split, label = table.stem.split("_")
        lines = (line.rstrip("\r\n") for line in read_lines(table, files.encoding))
        for number, (details, links, text) in enumerate(zip_longest(lines, lines, lines, fillvalue="")):
            if not details + links + text:
                continue
            fields = details.split("|")
            if len(fields) < _WEIBO_FIELDS:
                raise EanbsError(f"Line {3 * number + 1} of {table} should start a post, with {_WEIBO_FIELDS} fields.")
            names = [link.rpartition("/")[2] for link in links.split("|") if link not in ("null", "")]
            cells: Cells = {"id": fields[0], "text": text, "label": label, "split": split, "created_at": fields[4]}
            cells["image"] = names[0] if names else ""
            yield cells, tuple(images.get(name.partition(".")[0].lower(), ImageProblem.MISSING) for name in names)


FIND_TABLES = {"table": _find_own_tables, "mediaeval": _find_mediaeval_tables, "weibo": _find_weibo_tables}
READ = {"table": _read_own_tables, "mediaeval": _read_mediaeval, "weibo": _read_weibo}
