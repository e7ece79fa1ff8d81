"""Read the words in a picture, with RapidOCR."""

import threading
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from eanbs.hashing import hash_file
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.text import MAX_CHARACTERS
from eanbs.preprocessing.wordiness import is_mostly_words
from eanbs.runtime import Device, Graph, LoadGraph, graph_path
from eanbs.source_code import code_hash

if TYPE_CHECKING:
    from eanbs.preprocessing.ocr import Ocr

_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
GRAPHS = {"Det": "ocr.det", "Rec": "ocr.rec"}
"""The names under which a folder holds the network that finds lines, and the one that reads them."""
_PIXELS = 640 * 480
_MAX_SIDE = 1600
DECODED_SIDE = 640
"""A JPEG must be decoded at least this large to be read."""
_MAX_LENGTH = 120
"""Lines are read until their lengths, each in units of its height, add up to this. That is about 350 letters."""
_MIN_CONFIDENCE = 0.9
_MIN_LETTERS = 12


def with_words(text: str, words: str) -> str:
    """Return all that a model reads of a post: its own text, and then the words in its picture."""
    return f"{text[: MAX_CHARACTERS // 2]} {words}" if words else text


def installed_models() -> dict[str, Path]:
    """Find the two networks in RapidOCR's wheel, so that nothing is downloaded."""
    return {step: Path(str(resources.files("rapidocr"))) / "models" / name for step, name in _MODELS.items()}


def stored_models(folder: Path) -> dict[str, Path]:
    return {step: graph_path(folder, name) for step, name in GRAPHS.items()}


class WordReader:
    def __init__(self, models: dict[str, Path], device: Device = "cpu", load_graph: LoadGraph = Graph) -> None:
        self._models, self._device, self._load_graph = models, device, load_graph
        self._ocr: Ocr | None = None
        self._loading = threading.Lock()

    @property
    def identity(self) -> str:
        """Name all that decides the words of a picture."""
        code = code_hash(__name__, f"{__package__}.ocr", is_mostly_words.__module__)
        return " ".join([*map(hash_file, self._models.values()), self._device, version("rapidocr"), code])

    def read(self, content: bytes | Image.Image) -> str:
        """Return the words of a picture that is mostly words, and otherwise nothing."""
        return with_decoded(content, self.read_wordy, DECODED_SIDE) if with_decoded(content, is_mostly_words) else ""

    def read_wordy(self, image: Image.Image) -> str:
        """Read a picture that has passed `is_mostly_words`."""
        ocr = self._load()
        return _trusted_words([ocr.read_line(line) for line in _first_lines(ocr.find_lines(_shrunk_bgr(image)))])

    def try_out(self) -> None:
        """Run both networks, since a GPU shows only then that it cannot."""
        blank = np.zeros((64, 128, 3), np.uint8)
        self._load().find_lines(blank)
        self._load().read_line(blank)

    def _load(self) -> "Ocr":
        from eanbs.preprocessing.ocr import Ocr  # RapidOCR is slow to import, and most pictures never get here.

        with self._loading:
            if self._ocr is None:
                finder, reader = (self._load_graph(self._models[step], self._device) for step in ("Det", "Rec"))
                self._ocr = Ocr(finder, reader, _MAX_SIDE, pads=self._device == "cuda")
            return self._ocr


def _shrunk_bgr(image: Image.Image) -> np.ndarray:
    scale = min(1, (_PIXELS / (image.width * image.height)) ** 0.5, _MAX_SIDE / max(image.size))
    size = [max(32, round(side * scale)) for side in image.size]
    return np.ascontiguousarray(np.asarray(image.resize((size[0], size[1]), Image.Resampling.BICUBIC))[..., ::-1])


def _first_lines(lines: list[np.ndarray]) -> list[np.ndarray]:
    lengths = np.array([max(2, line.shape[1] / line.shape[0]) for line in lines])
    return lines[: max(1, int(np.sum(lengths.cumsum() <= _MAX_LENGTH)))]


def _trusted_words(readings: list[tuple[str, float]]) -> str:
    """Keep the lines that were read with confidence, unless most were not, as happens with an unknown script."""
    # Of such a script it may read only the spaces and the punctuation, and be sure of those.
    trusted = [
        line
        for line, confidence in readings
        if confidence >= _MIN_CONFIDENCE and 2 * sum(map(str.isalnum, line)) > len(line)
    ]
    words = " ".join(trusted)
    is_legible = 2 * len(words) >= len(" ".join(line for line, _ in readings)) and len(words.encode()) >= _MIN_LETTERS
    return words if is_legible else ""
