"""Text detection and recognition: RapidOCR's pre- and post-processing, with the graphs on our own runtime."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from rapidocr.ch_ppocr_det.main import TextDetector
from rapidocr.ch_ppocr_det.utils import DBPostProcess, DetPreProcess
from rapidocr.ch_ppocr_rec.utils import CTCLabelDecode
from rapidocr.utils.process_img import apply_vertical_padding, get_rotate_crop_image

from eanbs.preprocessing.ocr.reading_order import reading_order
from eanbs.preprocessing.padding import gap
from eanbs.runtime import Runnable

Pixels = NDArray[np.uint8]
"""An image of shape (height, width, 3), in BGR order."""

_LINE_HEIGHT = 48
_GPU_SIDES = (256, 512, 1024, 1600, 2560)
_GPU_LINES = (192, 384, 768, 1536, 3072, 6144)


class Ocr:
    def __init__(self, finder: Runnable, reader: Runnable, max_side: int, pads: bool) -> None:
        """Wrap the detection and recognition graphs. With `pads`, inputs are padded to a few shapes, for a GPU."""
        self._finder, self._reader, self._pads = finder, reader, pads
        self._scale = DetPreProcess(max_side, "max")
        self._outline = DBPostProcess(box_thresh=0.5, unclip_ratio=1.6, use_dilation=True)
        self._spell = CTCLabelDecode(reader.metadata["character"].splitlines())

    def find_lines(self, picture: Pixels, by_columns: bool = True) -> list[Pixels]:
        """Detect and crop the text lines: in reading order if `by_columns`, otherwise from top to bottom."""
        picture, _ = apply_vertical_padding(picture, {}, width_height_ratio=8, min_height=30)
        scaled = self._scale(picture)
        height, width = scaled.shape[2:]
        ink = _run(self._finder, self._padded(scaled, gap(height, _GPU_SIDES), gap(width, _GPU_SIDES)))
        boxes, _ = self._outline(ink[:, :, :height, :width], picture.shape[:2])
        ordered = [boxes[number] for number in reading_order(boxes)] if by_columns else TextDetector.sorted_boxes(boxes)
        return [get_rotate_crop_image(picture, box) for box in ordered]

    def read_line(self, line: Pixels) -> tuple[str, float]:
        """Return a line's text and confidence. Lines are not batched, so that no other line affects the result."""
        length = _LINE_HEIGHT * (line.shape[1] / line.shape[0])
        width = max(2 * _LINE_HEIGHT, int(length))
        resized = cv2.resize(line, (min(width, math.ceil(length)), _LINE_HEIGHT))
        scaled = np.zeros((1, 3, _LINE_HEIGHT, width), np.float32)
        scaled[0, :, :, : resized.shape[1]] = resized.astype(np.float32).transpose(2, 0, 1) / 255 * 2 - 1
        (result,), _ = self._spell(_run(self._reader, self._padded(scaled, 0, gap(width, _GPU_LINES))))
        return result

    def _padded(self, batch: NDArray[np.float32], rows: int, columns: int) -> NDArray[np.float32]:
        return np.pad(batch, [(0, 0), (0, 0), (0, rows), (0, columns)]) if self._pads else batch


def _run(graph: Runnable, batch: NDArray[np.float32]) -> NDArray[np.float32]:
    (output,) = graph.run({graph.inputs[0]: batch}).values()
    return output
