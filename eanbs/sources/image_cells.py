"""Split a cell of the image column into the names that it lists."""

import base64
import json
import re
from contextlib import suppress
from itertools import islice

from eanbs.post import ImageProblem
from eanbs.sources.files.cells import image_name

MAX_IMAGES = 64

_NO_VALUE = ("", "[]", "null", "none", "nan", "na", "n/a")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{1,20}://")
# Delimiters, most reliable first: a URL may contain any of them, and a file name may contain a comma.
_SEPARATORS = (r"(?<=['\"])\s*,", r"[|;,\s](?=https?://|data:)", r"[|;\n]", ",")


def is_blank(cell: str) -> bool:
    return len(cell) < 20 and cell.strip().lower() in _NO_VALUE


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def is_data_uri(name: str) -> bool:
    return name.startswith("data:")


def names_in_cell(cell: str) -> list[str]:
    """Split a cell into image names: one name, a bracketed list, or names delimited by `|`, `;`, `,` or newlines."""
    if is_blank(cell):
        return []
    cell = cell.strip()
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            listed = json.loads(cell)
            return list(filter(None, map(image_name, listed[:MAX_IMAGES] if isinstance(listed, list) else [listed])))
    if cell.startswith("[") and cell.endswith("]"):
        cell = cell[1:-1]
    is_link = is_url(first := cell.lstrip("'\"")) or is_data_uri(first)
    separator = next((each for each in _SEPARATORS[: 2 if is_link else None] if re.search(each, cell)), None)
    parts = re.split(separator, cell, maxsplit=4 * MAX_IMAGES) if separator else [cell]
    return list(islice(filter(None, (part.strip(" \t\r\n,;|").strip("'\"") for part in parts)), MAX_IMAGES))


def decode_data_uri(uri: str) -> bytes | ImageProblem:
    kind, _, data = uri.partition(",")
    with suppress(ValueError):
        if kind.endswith(";base64"):
            return base64.b64decode(f"{data}==")  # Some programs leave the padding out.
    return ImageProblem.UNREADABLE
