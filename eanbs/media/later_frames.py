"""Run OCR on the later frames of a video or an animation. A model sees only the first."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from eanbs.media.stills import Still, as_jpeg
from eanbs.preprocessing.images.decoding import MAX_PIXELS, decode
from eanbs.preprocessing.images.formats import open_image
from eanbs.preprocessing.ocr.picture_words import WordReader

_FRAMES = 6


def later_words(content: bytes, stills: Sequence[Still], reader: WordReader | None) -> list[str] | None:
    """Return the words in a few evenly spaced frames, or None if the file is a still picture."""
    frames = [stills[at].jpeg for at in _spaced(len(stills))] if stills[0].is_frame else _animation_frames(content)
    if frames is None:
        return None
    return [reader.read_file(frame).text for frame in frames] if reader else []


def _animation_frames(content: bytes) -> list[bytes] | None:
    # An animated PNG says so in a chunk before its pixels, and so does WebP.
    if not content.startswith(b"GIF8") and not any(tag in content[:4096] for tag in (b"acTL", b"ANIM", b"ftypavis")):
        return None
    frames: list[bytes] = []
    with suppress(OSError, EOFError, ValueError):  # A damaged animation counts as far as it can be read.
        image = open_image(content)
        if not getattr(image, "is_animated", False):
            return None
        for at in _spaced(min(getattr(image, "n_frames", 1), 200, MAX_PIXELS // (image.width * image.height))):
            image.seek(at)
            frames.append(as_jpeg(decode(image.convert("RGBA")), quality=92))
    return frames


def _spaced(count: int) -> list[int]:
    return np.unique(np.linspace(1, count - 1, _FRAMES).round()).astype(int).tolist() if count > 1 else []
