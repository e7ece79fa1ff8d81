"""Notice Cyrillic and Greek capitals, which the reader of words takes for the Latin ones that they resemble."""

import re
from itertools import groupby

Reading = tuple[str, float]
"""A line's letters, and the confidence in them."""

_LOOK_ALIKE = re.compile(r"[ABCEHIKMNOPTXYZb\dΑ-Ω]+")
"""These are the capitals that Cyrillic or Greek share with Latin, and what their other letters are taken for."""
_SURELY_ENGLISH = ("THE", "AN", "AT", "BY", "IN", "IT", "MY", "NO", "NOT", "ON", "BE", "CAN", "THAT", "THEY")


def doubting_look_alikes(readings: list[Reading]) -> list[Reading]:
    """Take away the confidence in the lines that hold such capitals."""
    words = re.findall(r"\w+", " ".join(line for line, _ in readings))
    runs = ("".join(run) for is_alike, run in groupby(words, _may_be_a_look_alike) if is_alike)
    if not any(map(_is_foreign, runs)):
        return readings

    def is_doubted(line: str) -> bool:
        return any(_may_be_a_look_alike(word) and _letters_in(word) > 2 for word in re.findall(r"\w+", line))

    return [(line, 0 if is_doubted(line) else confidence) for line, confidence in readings]


def _may_be_a_look_alike(word: str) -> bool:
    return bool(_LOOK_ALIKE.fullmatch(word)) and word not in _SURELY_ENGLISH


def _is_foreign(run: str) -> bool:
    """Latin text seldom has so many look-alikes in a row. Cyrillic has no I or N, and Greek no C but many a K."""
    if not run.isascii() or not {"I", "N"} & set(run):
        return _letters_in(run) >= 10
    return _letters_in(run) >= (14 if "K" in run and "C" not in run else 22)


def _letters_in(text: str) -> int:
    return sum(map(str.isalpha, text))
