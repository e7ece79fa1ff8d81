"""Probes: two synthetic inputs with an encoder's fp32 outputs, against which its graph is checked at every load.

int8 kernels differ between processors, fp16 can overflow, and a missing GPU kernel shows only at run time.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from eanbs.runtime import Arrays, Runnable

TEXTS = ["BREAKING: a shark swims up the flooded main street!!", "市政府通报 the bridge reopens on Monday at 9"]
_NEAR_ZERO = 1e-3
"""A smaller output, such as a `p_fake` far out on the sigmoid, is judged by its absolute error."""


def probe_images() -> list[Image.Image]:
    size = (224, 224)
    channels = [
        Image.effect_mandelbrot(size, (-2, -1.2, 0.6, 1.2), 40),
        Image.linear_gradient("L").resize(size),
        Image.radial_gradient("L").resize(size),
    ]
    return [Image.merge("RGB", channels), Image.merge("RGB", channels[::-1])]


def line_of_words(height: int, width: int) -> NDArray[np.float32]:  # → (1, 3, height, width), from -1 to 1
    """Render a line of text, as a probe for the OCR networks."""
    page = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(page).text((8, 8), "The bridge reopens", "black", ImageFont.load_default(26))
    return np.ascontiguousarray(np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1, np.float32)


def probes_path(folder: Path, encoder: str) -> Path:
    return folder / f"{encoder}.probes.npz"


def relative_errors(graph: Runnable, probes: Arrays) -> dict[str, float]:
    """Return the relative L2 error of each floating-point output, against the probes' reference values."""
    norm, outputs = np.linalg.norm, graph.run(probes)
    numbers = {name: values for name, values in outputs.items() if values.dtype.kind == "f"}
    return {
        name: float(norm(values - probes[name]) / np.maximum(norm(probes[name]), _NEAR_ZERO))
        for name, values in numbers.items()
    }


def passes(graph: Runnable, probes: Arrays, errors_at_export: dict[str, float]) -> bool:
    errors = relative_errors(graph, probes)
    return all(error <= 1.5 * errors_at_export.get(name, 0) + 0.02 for name, error in errors.items())
