"""Detect Cyrillic and Greek capitals, which OCR misreads as their Latin homoglyphs."""

import re
from itertools import groupby

Reading = tuple[str, float]
"""A line's recognised text, and its confidence."""

_LOOK_ALIKE = re.compile(r"[ABCEHIKMNOPTXYZb\dΑ-Ω]+")
"""The capitals that Cyrillic or Greek share with Latin, and what OCR misreads their other letters as."""
_SURELY_ENGLISH = ("THE", "AN", "AT", "BY", "IN", "IT", "MY", "NO", "NOT", "ON", "BE", "CAN", "THAT", "THEY")


def reject_homoglyphs(readings: list[Reading]) -> list[Reading]:
    """Zero the confidence of lines with homoglyph words, if the text seems to be Cyrillic or Greek."""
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
    """Tell whether a homoglyph run is too long for Latin. Cyrillic has no I or N; Greek has no C but many Ks."""
    if not run.isascii() or not {"I", "N"} & set(run):
        return _letters_in(run) >= 10
    return _letters_in(run) >= (14 if "K" in run and "C" not in run else 22)


def _letters_in(text: str) -> int:
    return sum(map(str.isalpha, text))
