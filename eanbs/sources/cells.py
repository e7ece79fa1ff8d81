"""Turn the values that a table holds into cells. Every cell is a string, exactly as it was saved."""

import base64
import io
import json
import re
from contextlib import suppress
from datetime import date
from pathlib import Path

from PIL import Image

from eanbs.errors import ColumnOption, EanbsError
from eanbs.post import UnusableImage
from eanbs.preprocessing.images import decode

Cells = dict[str, str]
"""A row's cells, each under its role, or under `kept_key` of its column."""

_SURROGATE = re.compile("[\ud800-\udfff]")
_IMAGE_FIELDS = ("bytes", "path", "url", "media_url_https", "preview_image_url", "src")


class EmptyTable(EanbsError):
    pass


def kept_key(column: str) -> str:
    return f"kept {column}"


def as_cell(value: object, key: str, table: Path | str) -> str:
    """Write a value as the cell for a role or a kept column."""
    if key == "image" and not isinstance(value, str):
        names = list(filter(None, map(image_name, value if isinstance(value, list | tuple) else [value])))
        return json.dumps(names) if len(names) > 1 else "".join(names)
    if isinstance(value, list | dict | bytes):
        if key.startswith(kept_key("")) and not isinstance(value, bytes):
            return as_text(json.dumps(value, ensure_ascii=False, default=str))
        if key in ("url", "reach"):
            return ""
        raise EanbsError(
            f"The {key} column of {table} holds a {type(value).__name__}, and must hold plain text. ",
            "For a field inside it, give a path, as in ",
            ColumnOption("text", "record.text"),
            ".",
        )
    return as_text(value)


def as_text(value: object) -> str:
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
            return f"{value:.15E}" if abs(value) >= 2**53 else repr(float(value)).removesuffix(".0")
        case date():
            return value.isoformat()
    return str(value)


def image_name(image: object) -> str:
    """Name an image by its path or its URL. One that is inside the table becomes a data URI."""
    if isinstance(image, dict):
        return next((image_name(image[field]) for field in _IMAGE_FIELDS if image.get(field)), "")
    if isinstance(image, Image.Image):
        buffer = io.BytesIO()
        with suppress(UnusableImage):
            decode(image).save(buffer, "PNG", compress_level=1)
        image = buffer.getvalue() or b"unreadable"
    if isinstance(image, bytes):
        return f"data:;base64,{base64.b64encode(image).decode()}" if image else ""
    return as_text(image)
