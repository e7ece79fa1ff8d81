"""Detect the columns that contain prose, to warn about text that would otherwise be silently ignored."""

import re
from collections.abc import Iterator

from eanbs.preprocessing.text.cleaning import LINK, UNSPACED
from eanbs.sources.files.cells import Record

_WORD = re.compile(rf"[{UNSPACED}]{{2}}|(?<![^\s>])[^\W\d_]")
_MIN_WORDS = 4
_MAX_DEPTH = 3


def is_prose(text: str) -> bool:
    return len(text) >= 2 * _MIN_WORDS and len(_WORD.findall(LINK.sub("", text[:300]))) >= _MIN_WORDS


def prose_in(record: Record, start: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the name or the path of each value that is prose."""
    for name, value in record.items():
        if isinstance(value, str) and is_prose(value):
            yield f"{start}{name}"
        elif isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from prose_in(value, f"{start}{name}.", depth + 1)
        elif isinstance(value, list) and value and isinstance(value[0], dict) and depth < _MAX_DEPTH:
            yield from prose_in(value[0], f"{start}{name}[].", depth + 1)
