"""Turn the values that a table holds into cells. Every cell is a string, exactly as it was saved."""

import base64
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice
from typing import Any, Self

import pyarrow as pa
from PIL import Image

from eanbs.errors import EanbsError
from eanbs.post import UnusableImage
from eanbs.preprocessing.images.decoding import decode

Record = Mapping[str, Any]
"""A raw row, as parsed from its file."""
Cells = dict[str, str]
"""A row's cells, each under its role, or under `kept_key` of its column."""

SAMPLE_ROWS = 64
MAX_COLUMNS = 16_384
"""This is as many as a spreadsheet holds."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_IMAGE_FIELDS = ("bytes", "path", "url", "media_url_https", "preview_image_url", "src")
_COUNT = re.compile(
    r"(\d{1,3}(?:[,.\s']\d{3})+)|(\d{1,15}(?:[.,]\d{1,2})?|\d(?:[.,]\d+)?E\+?\d\d?)\s*([KMB万]?)", re.IGNORECASE
)
_UNITS = {"": 1, "K": 1e3, "万": 1e4, "M": 1e6, "B": 1e9}


class EmptyTable(EanbsError):
    pass


@dataclass(frozen=True)
class Table:
    """A table of any format, before its columns have roles."""

    name: str
    sample: Sequence[Record]
    """Its first rows, and any later row that introduces a new column."""
    records: Iterator[Record]
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    title_rows: int = 0

    @classmethod
    def with_fixed_columns(cls, name: str, records: Iterator[Record], title_rows: int = 0) -> Self:
        sample = list(islice(records, SAMPLE_ROWS))
        return cls(name, sample, chain(sample, records), title_rows=title_rows)


def kept_key(column: str) -> str:
    return f"kept {column}"


def as_text(value: object) -> str:
    """Convert a value of any table format to the string that a CSV would hold."""
    match value:
        case str():
            return _SURROGATE.sub("\ufffd", value)
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float():
            if value != value:
                return ""
            # Past 2**53 a float has lost digits, which its exponent form shows.
            return f"{value:.16E}" if abs(value) >= 2**53 else repr(float(value)).removesuffix(".0")
        case date():
            return value.isoformat()
        case list() | dict():
            return as_text(json.dumps(value, ensure_ascii=False, default=as_text))
        case bytes():
            return f"data:;base64,{base64.b64encode(value).decode()}" if value else ""
    return str(value)


def image_name(image: object) -> str:
    """Return an image's path or URL, or a data URI if it is embedded in the table."""
    if isinstance(image, dict):
        return next((image_name(image[field]) for field in _IMAGE_FIELDS if image.get(field)), "")
    if isinstance(image, Image.Image):
        buffer = io.BytesIO()
        with suppress(UnusableImage):
            decode(image).save(buffer, "PNG", compress_level=1)
        image = buffer.getvalue() or b"unreadable"
    return as_text(image)


def read_count(text: str) -> int | None:
    """Read a count as platforms and spreadsheets write it, such as 1200, 1,200, 1.2K or 1.2E+03."""
    if len(text) > 24 or not (match := _COUNT.fullmatch(text.strip())):
        return None
    if match[1]:
        return int(re.sub(r"\D", "", match[1]))
    return min(round(float(match[2].replace(",", ".")) * _UNITS[match[3].upper()]), 2**63 - 1)
