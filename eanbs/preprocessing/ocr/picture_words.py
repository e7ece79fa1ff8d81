"""Extract the text in an image, with RapidOCR."""

import threading
from dataclasses import dataclass
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from eanbs.config import RulesVersion
from eanbs.preprocessing.images.decoding import DRAFT_SIDE, decode
from eanbs.preprocessing.ocr.homoglyphs import Reading, reject_homoglyphs
from eanbs.preprocessing.ocr.word_pages import DECODED_SIDE, MAX_SIDE, USUAL_PIXELS, Finer, Page, pages_of
from eanbs.preprocessing.ocr.wordiness import is_mostly_words
from eanbs.preprocessing.text.cleaning import MAX_CHARACTERS
from eanbs.runtime import Device, Graph, LoadGraph, graph_path
from eanbs.storage.hashing import hash_file
from eanbs.storage.source_code import code_hash

if TYPE_CHECKING:
    from eanbs.preprocessing.ocr.networks import Ocr, Pixels

_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
GRAPHS = {"Det": "ocr.det", "Rec": "ocr.rec"}
"""The graph names of the text detector and the text recogniser in a folder."""
_STEPS = ("picture_words", "homoglyphs", "networks", "reading_order", "word_pages", "wordiness")
_MAX_LENGTH = 120
"""The OCR budget per image, as the sum of the lines' aspect ratios. That is about 350 characters."""
_MIN_CONFIDENCE = 0.9
_MIN_LETTERS = 12
_LEGIBLE_HEIGHT = 18

WordsProblem = Literal["unread", "cut_short"]


@dataclass(frozen=True)
class PictureWords:
    text: str = ""
    problem: WordsProblem | None = None
    """Set if the image seems to contain text of which none, or only part, was recognised."""


def with_words(text: str, *of_pictures: str) -> str:
    """Append the OCR text of a post's images to its text. A model gets only that of the first image."""
    words = " ".join(dict.fromkeys(filter(None, of_pictures)))
    return f"{text[: MAX_CHARACTERS // 2]} {words}" if words else text


def installed_models() -> dict[str, Path]:
    """Find the two networks in RapidOCR's wheel, so that nothing is downloaded."""
    return {step: Path(str(resources.files("rapidocr"))) / "models" / name for step, name in _MODELS.items()}


def stored_models(folder: Path) -> dict[str, Path]:
    return {step: graph_path(folder, name) for step, name in GRAPHS.items()}


class WordReader:
    def __init__(
        self, models: dict[str, Path], rules: RulesVersion = 2, device: Device = "cpu", load_graph: LoadGraph = Graph
    ) -> None:
        self._models, self._rules, self._load_graph = models, rules, load_graph
        self._device: Device = device if rules > 1 else "cpu"  # A GPU's padding may change a letter.
        self._ocr: Ocr | None = None
        self._loading = threading.Lock()

    @property
    def identity(self) -> str:
        """Return a cache key that covers everything that determines the OCR output."""
        code = code_hash(*(f"{__package__}.{name}" for name in _STEPS))
        return (
            f"{list(map(hash_file, self._models.values()))} {self._rules} {self._device} {version('rapidocr')} {code}"
        )

    def read_file(self, content: bytes | Image.Image) -> PictureWords:
        return self.read(decode(content, DRAFT_SIDE), lambda side: decode(content, side))

    def read(self, image: Image.Image, finer: Finer) -> PictureWords:
        """Run OCR on the regions of an image that are mostly text."""
        if self._rules == 1:
            return self._read_by_rules_1(finer(DECODED_SIDE)) if is_mostly_words(image) else PictureWords()
        readings: list[Reading] = []
        room, is_whole = float(_MAX_LENGTH), True
        for page in pages_of(image, finer):
            if page is None:
                is_whole = False
                continue
            lines = self._lines_of(page) if room > 0 else []
            taken = _first_lines(lines, room)
            read = list(map(self._load().read_line, taken))
            readings += read
            is_whole &= not any(map(_is_mostly_unread, taken, read))
            if room <= 0 or len(taken) < len(lines):
                is_whole = False
                break
            room -= sum(map(_length, taken))
            is_whole &= bool(lines)
        return _trusted_words(reject_homoglyphs(readings), is_whole)

    def _lines_of(self, page: Page) -> list["Pixels"]:
        ocr = self._load()
        lines = ocr.find_lines(_bgr(page.at_usual_size()))
        # Very small text is either not detected, or detected as one small box for a whole paragraph.
        is_speck = sum(line[..., 0].size for line in lines) < USUAL_PIXELS / 50
        height = 0 if is_speck else float(np.median([len(line) for line in lines]))
        if height < _LEGIBLE_HEIGHT and (larger := page.enlarged(zoom=2 * _LEGIBLE_HEIGHT / max(height, 8))):
            lines = ocr.find_lines(_bgr(larger))
        if abs(page.degrees) > 45 and lines:  # A page that was sideways may now be upside down.
            longest = max(lines, key=_length)
            if _legibility(ocr.read_line(_flipped(longest))) > _legibility(ocr.read_line(longest)):
                return list(map(_flipped, reversed(lines)))
        return lines

    def _read_by_rules_1(self, image: Image.Image) -> PictureWords:
        """Run OCR as format 2 bundles were trained: on the whole image, at one size, unrotated, top to bottom."""
        scale = min(1, (USUAL_PIXELS / (image.width * image.height)) ** 0.5, 1600 / max(image.size))
        width, height = (max(32, round(side * scale)) for side in image.size)
        ocr = self._load()
        lines = ocr.find_lines(_bgr(image.resize((width, height), Image.Resampling.BICUBIC)), by_columns=False)
        taken = _first_lines(lines, _MAX_LENGTH)
        return _trusted_words(list(map(ocr.read_line, taken)), is_whole=len(taken) == len(lines))

    def warm_up(self) -> None:
        """Run both networks on a blank input, since a GPU failure shows only at inference time."""
        blank = np.zeros((64, 128, 3), np.uint8)
        self._load().find_lines(blank)
        self._load().read_line(blank)

    def _load(self) -> "Ocr":
        from eanbs.preprocessing.ocr.networks import (
            Ocr,  # RapidOCR is slow to import, and most pictures never get here.
        )

        with self._loading:
            if self._ocr is None:
                finder, reader = (self._load_graph(self._models[step], self._device) for step in ("Det", "Rec"))
                self._ocr = Ocr(finder, reader, MAX_SIDE, pads=self._device == "cuda")
            return self._ocr


def _bgr(image: Image.Image) -> "Pixels":
    return np.ascontiguousarray(np.asarray(image)[..., ::-1])


def _flipped(line: "Pixels") -> "Pixels":
    return np.ascontiguousarray(line[::-1, ::-1])


def _length(line: "Pixels") -> float:
    return max(2, line.shape[1] / line.shape[0])


def _legibility(reading: Reading) -> float:
    return len(reading[0]) * reading[1] ** 4


def _is_mostly_unread(line: "Pixels", reading: Reading) -> bool:
    """Tell whether a long line gave only a few stray characters, as happens with an unsupported script."""
    return _length(line) >= 5 and sum(map(str.isalnum, reading[0])) < _length(line) / 2


def _first_lines(lines: list["Pixels"], room: float) -> list["Pixels"]:
    return lines[: max(1, int(np.sum(np.cumsum(list(map(_length, lines))) <= room)))]


def _trusted_words(readings: list[Reading], is_whole: bool) -> PictureWords:
    """Keep the high-confidence lines, or none if most text is low-confidence, as with an unsupported script."""
    # In such a script, OCR may recognise only the spaces and punctuation, with high confidence.
    trusted = [
        line
        for line, confidence in readings
        if confidence >= _MIN_CONFIDENCE and 2 * sum(map(str.isalnum, line)) > len(line)
    ]
    words, seen = " ".join(trusted), " ".join(line for line, _ in readings)
    if 2 * len(words) < len(seen) or len(words.encode()) < _MIN_LETTERS:
        return PictureWords("", "unread" if readings or not is_whole else None)
    lacks_lines = 4 * len(trusted) < 3 * len(readings) or any(
        len(line) >= _MIN_LETTERS and line not in trusted for line, _ in readings
    )
    return PictureWords(words, None if is_whole and not lacks_lines else "cut_short")
