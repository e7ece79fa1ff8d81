"""Distinguish a picture that was only resized or recompressed from a visibly edited copy."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from eanbs.preprocessing.images.decoding import with_decoded

_SIDE = 48
_MAX_DIFFERENCE = 30
"""No patch may differ by more, on a scale of 255. Heavy compression stays below it."""


def is_only_resized(one: bytes, other: bytes) -> bool:
    patches, other_patches = (with_decoded(each, _patches) for each in (one, other))
    return bool(np.abs(patches - other_patches).max() <= _MAX_DIFFERENCE)


def _patches(image: Image.Image) -> NDArray[np.int16]:
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.int16)
