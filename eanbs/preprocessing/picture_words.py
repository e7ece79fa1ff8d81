"""Read the words in a picture, with RapidOCR."""

import shutil
import threading
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from eanbs.hashing import hash_file
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.text import MAX_CHARACTERS
from eanbs.preprocessing.wordiness import is_mostly_words
from eanbs.source_code import code_hash

_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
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
    return {step: folder / f"ocr.{step.lower()}.onnx" for step in _MODELS}


def store_models(folder: Path) -> list[Path]:
    """Copy the networks into a bundle or an index, which then no longer depends on those that are installed."""
    return list(map(shutil.copyfile, installed_models().values(), stored_models(folder).values()))


class WordReader:
    def __init__(self, models: dict[str, Path]) -> None:
        self._models = models
        self._ocr: Any = None
        self._loading = threading.Lock()

    @property
    def identity(self) -> str:
        """Name all that decides the words of a picture."""
        code = code_hash(__name__, is_mostly_words.__module__)
        return " ".join([*map(hash_file, self._models.values()), version("rapidocr"), code])

    def read(self, content: bytes | Image.Image) -> str:
        """Return the words of a picture that is mostly words, and otherwise nothing."""
        return with_decoded(content, self.read_wordy, DECODED_SIDE) if with_decoded(content, is_mostly_words) else ""

    def read_wordy(self, image: Image.Image) -> str:
        """Read a picture that has passed `is_mostly_words`."""
        from rapidocr.main import RapidOCRError  # It is slow to import, and most pictures never get here.

        ocr = self._load()
        try:
            lines, _ = ocr.detect_and_crop(_shrunk_bgr(image), {})
            result = ocr.recognize_txt(_first_lines(lines))
        except RapidOCRError:  # This is how it says that it found no words.
            return ""
        return _trusted_words(result.txts, result.scores)

    def _load(self) -> Any:
        with self._loading:
            if self._ocr is None:
                from rapidocr import RapidOCR

                settings = {f"{step}.model_path": str(path) for step, path in self._models.items()} | {
                    "Global.log_level": "error",
                    "Det.limit_type": "max",
                    "Det.limit_side_len": _MAX_SIDE,
                    "Rec.rec_batch_num": 1,  # A batch is padded to its longest line, which a CPU pays for.
                    "Rec.rec_img_shape": [3, 48, 96],
                    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
                }
                self._ocr = RapidOCR(params=settings)
        return self._ocr


def _shrunk_bgr(image: Image.Image) -> np.ndarray:
    scale = min(1, (_PIXELS / (image.width * image.height)) ** 0.5, _MAX_SIDE / max(image.size))
    size = [max(32, round(side * scale)) for side in image.size]
    return np.ascontiguousarray(np.asarray(image.resize((size[0], size[1]), Image.Resampling.BICUBIC))[..., ::-1])


def _first_lines(lines: list[np.ndarray]) -> list[np.ndarray]:
    lengths = np.array([max(2, line.shape[1] / line.shape[0]) for line in lines])
    return lines[: max(1, int(np.sum(lengths.cumsum() <= _MAX_LENGTH)))]


def _trusted_words(lines: tuple[str, ...], confidences: tuple[float, ...]) -> str:
    """Keep the lines that were read with confidence, unless most were not, as happens with an unknown script."""
    # Of such a script it may read only the spaces and the punctuation, and be sure of those.
    trusted = [
        line
        for line, confidence in zip(lines, confidences, strict=True)
        if confidence >= _MIN_CONFIDENCE and 2 * sum(map(str.isalnum, line)) > len(line)
    ]
    words = " ".join(trusted)
    is_legible = 2 * len(words) >= len(" ".join(lines)) and len(words.encode()) >= _MIN_LETTERS
    return words if is_legible else ""
