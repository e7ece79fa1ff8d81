"""The probes by which a scorer checks that an encoder's variant works on its machine.

They are generated, so that a bundle holds no one's post.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from eanbs.bundle import PROBES
from eanbs.encoders.encoder import Encoder
from eanbs.preprocessing.inputs import Preprocessor
from eanbs_export.parity import run_encoders

_TEXTS = ["BREAKING: a shark swims up the flooded main street!!", "市政府通报 the bridge reopens on Monday at 9"]


def write_probes(encoders: Sequence[Encoder], preprocessor: Preprocessor, bundle: Path) -> None:
    tensors = run_encoders(encoders, preprocessor.model_inputs(_TEXTS, probe_images()))
    np.savez(bundle / PROBES, allow_pickle=False, **{name: tensor.numpy() for name, tensor in tensors.items()})


def probe_images() -> list[Image.Image]:
    size = (224, 224)
    channels = [
        Image.effect_mandelbrot(size, (-2, -1.2, 0.6, 1.2), 40),
        Image.linear_gradient("L").resize(size),
        Image.radial_gradient("L").resize(size),
    ]
    return [Image.merge("RGB", channels), Image.merge("RGB", channels[::-1])]
