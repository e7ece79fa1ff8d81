"""Small videos, made of drawn pictures."""

import io

import av
from PIL import Image

from tests.helpers import picture


def scenes(*seeds):
    """Each scene is shown for a second. None is a black one."""
    return [Image.new("RGB", (256, 192)) if seed is None else picture(seed) for seed in seeds for _ in range(5)]


def clip(frames, format="mp4", codec="libx264", rate=5, **options):
    with av.open(buffer := io.BytesIO(), "w", format, options) as file:
        stream = file.add_stream(codec, rate, pix_fmt="yuv420p", width=frames[0].width, height=frames[0].height)
        for frame in [*map(av.VideoFrame.from_image, frames), None]:
            file.mux(stream.encode(frame))
    return buffer.getvalue()
