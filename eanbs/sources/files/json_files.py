"""Read JSON Lines, or whole JSON documents."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from eanbs.errors import EanbsError
from eanbs.sources.files.cells import MAX_COLUMNS, SAMPLE_ROWS, EmptyTable, Record, Table
from eanbs.sources.files.pages import IsPost, posts_in
from eanbs.sources.files.text_files import MAX_LINE, open_text, read_lines
from eanbs.sources.roles.columns import Columns, several
from eanbs.sources.roles.layouts import LAYOUTS, layout_of, query_path

MAX_DOCUMENT = 100_000_000
"""The maximum characters in a document, which is parsed whole and takes several times its size in memory."""

# Numbers stay strings, as written. NaN, which Python writes for a missing value, becomes None.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json(path: Path, columns: Columns, encoding: str | None) -> Table:
    """Read a JSON file in two passes: one for the columns, since any row may add one, and one for the rows."""
    is_post = _post_test(columns)

    def records() -> Iterator[Record]:
        for place, value in read_values(path, encoding):
            for post in posts_in(value, is_post):
                if not isinstance(post, dict):
                    raise EanbsError(
                        f"{place} holds something that is not a JSON object. Write an object for each post."
                    )
                yield post

    sample: list[Record] = []
    names: set[str] = set()
    for record in records():
        if len(sample) < SAMPLE_ROWS or not names.issuperset(record):
            sample.append(record)
            names.update(record)
        if len(names) > MAX_COLUMNS:
            raise EanbsError(f"{path} has over {MAX_COLUMNS:,} columns, which is the limit.")
    if not sample:
        raise EmptyTable(f"{path} holds no posts.")
    return Table(str(path), sample, records())


def _post_test(columns: Columns) -> IsPost:
    """Return a predicate that tells a post from a page of posts."""
    paths = [path for role in ("text", "image") for path in several(columns.named.get(role, ""))]
    roles_among, latest = lru_cache(maxsize=256)(columns.roles_among), LAYOUTS[0]

    def is_post(record: Record) -> bool:
        nonlocal latest  # Most rows have the layout of the one before, so that is tried first.
        if {"text", "image"} & roles_among(tuple(record)) or query_path(latest.evidence, record):
            return True
        latest = (layout := layout_of(record)) or latest
        return bool(layout) or any(query_path(path, record) is not None for path in paths)

    return is_post


def read_values(path: Path, encoding: str | None, limit: int | None = None) -> Iterator[tuple[str, Any]]:
    """Yield each JSON value with its location, for error messages. A document may have `limit` characters."""
    if _has_a_value_a_line(path, encoding):
        return _values_of_lines(path, encoding)
    return _values_of_document(path, encoding, limit or MAX_DOCUMENT)


def _has_a_value_a_line(path: Path, encoding: str | None) -> bool:
    with open_text(path, encoding) as file:
        first = next((line for line in iter(lambda: file.readline(MAX_LINE), "") if line.strip()), "{}")
    try:
        _DECODER.decode(first.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return False
    return True


def _values_of_lines(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            place = f"Line {number} of {path}"
            try:
                yield place, _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                raise EanbsError(f"{place} is not JSON ({error}). Write one object a line.") from error


def _values_of_document(path: Path, encoding: str | None, limit: int) -> Iterator[tuple[str, Any]]:
    """Yield a file's concatenated JSON values. Usually there is one."""
    with open_text(path, encoding) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise EanbsError(
            f"{path} is a JSON document of over {limit:,} characters, which is the limit. "
            "Write it with one post a line."
        )
    position = 0
    while (position := _skip_space(text, position)) < len(text):
        try:
            value, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise EanbsError(f"{path} is not JSON ({error}).") from error
        yield str(path), value


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
