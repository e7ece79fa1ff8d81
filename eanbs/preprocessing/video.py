"""Reduce a video to a few distinct key frames."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from eanbs.post import ImageProblem, UnusableImage
from eanbs.preprocessing.wordiness import is_mostly_words

MAX_SECONDS = 600
MAX_FRAMES = 40
_MAX_FRAME_PIXELS = 4096 * 2304
_MAX_DECODED_PIXELS = 1_500_000_000
"""This bounds the time. It is a count and no clock, so that every machine gets the same frames."""
_LEAST_COST = 200_000
_MAX_PACKETS = 120 * MAX_SECONDS
_SIDE = 640

# In grey levels out of 255.
_MIN_DEVIATION = 12
_MIN_CHANGE = 4

_CODECS = ("h264", "hevc", "vp8", "vp9", "av1", "libdav1d", "mpeg4", "mjpeg")
_IMAGE_BRANDS = (b"avif", b"avis", b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def container_of(content: bytes) -> str | None:
    """Name a video's container by its first bytes. A playlist is none of these, so FFmpeg never gets to follow one."""
    if content[4:8] in (b"ftyp", b"moov", b"mdat", b"wide") and content[8:12] not in _IMAGE_BRANDS:
        return "mp4"
    if content.startswith(b"\x1a\x45\xdf\xa3"):
        return "webm"
    return "avi" if content.startswith(b"RIFF") and content[8:12] == b"AVI " else None


def first_informative_frame(content: bytes) -> Image.Image:
    """Return the frame that is scored, which is the first of `key_frames`."""
    with closing(_informative_frames(content)) as frames:
        return next(frames)


def key_frames(content: bytes) -> list[Image.Image]:
    """Return frames from all through a video, each unlike those before it."""
    kept: list[tuple[Image.Image, np.ndarray]] = []
    for frame in _informative_frames(content):
        outline = _outline(frame)
        if all(np.abs(outline - earlier).mean() >= _MIN_CHANGE for _, earlier in kept):
            kept.append((frame, outline))
    return [frame for frame, _ in kept]


def _outline(frame: Image.Image) -> np.ndarray:
    return np.asarray(frame.resize((32, 32), Image.Resampling.BOX).convert("L"), np.float32)


def _informative_frames(content: bytes) -> Generator[Image.Image, None, None]:
    """Yield the sampled frames that are no fade and no plain slate. There is at least one, or else an error."""
    try:
        import av
    except ImportError as error:
        raise UnusableImage(ImageProblem.UNSUPPORTED) from error
    problem: ImageProblem | None = ImageProblem.UNREADABLE
    try:
        for frame in _sampled_frames(av, content):
            if _outline(frame).std() >= _MIN_DEVIATION or is_mostly_words(frame):
                problem = None
                yield frame
            elif problem:
                problem = ImageProblem.BLANK
    except (av.FFmpegError, ValueError, OSError):
        pass  # A damaged video counts as far as it could be read.
    if problem:
        raise UnusableImage(problem)


def _sampled_frames(av: Any, content: bytes) -> Iterator[Image.Image]:
    # With no protocol allowed, a reference to another file or a URL inside the container cannot be opened.
    options = {"protocol_whitelist": "none", "codec_whitelist": ",".join(_CODECS), "max_pixels": str(_MAX_FRAME_PIXELS)}
    with av.open(io.BytesIO(content), format=container_of(content), options=options, metadata_errors="ignore") as file:
        stream = file.streams.best("video")
        if stream is None or stream.codec_context is None or stream.codec_context.name not in _CODECS:
            return
        seconds = file.duration / av.time_base if file.duration else _measure_seconds(file, stream)
        pixels = max(stream.width * stream.height, _LEAST_COST)
        if seconds > MAX_SECONDS or pixels > _MAX_FRAME_PIXELS:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        stream.codec_context.options = options
        stream.codec_context.thread_count = 1
        # A video too long to decode whole gives only the frames that its codec stores whole.
        is_short = seconds * float(stream.guessed_rate or 30) * pixels <= _MAX_DECODED_PIXELS
        gap, due, spent, sampled = max(0.4, seconds / MAX_FRAMES), 0.0, 0, 0
        for packet in islice(file.demux(stream), _MAX_PACKETS):
            is_due = packet.pts is None or (packet.is_keyframe and packet.pts * packet.time_base >= due)
            for frame in packet.decode() if is_short or is_due else ():
                spent += max(frame.width * frame.height, _LEAST_COST)
                if (frame.time or 0) >= due or not sampled:
                    due, sampled = (frame.time or 0) + gap, sampled + 1
                    yield _upright(frame)
                if spent > _MAX_DECODED_PIXELS or sampled == MAX_FRAMES:
                    return


def _measure_seconds(file: Any, stream: Any) -> float:
    """A browser's recording does not state its length, so its packets are gone through without being decoded."""
    times = (packet.pts * packet.time_base for packet in islice(file.demux(stream), _MAX_PACKETS) if packet.pts)
    seconds = float(max(times, default=0))
    file.seek(0)
    return seconds


def _upright(frame: Any) -> Image.Image:
    scale = min(1, _SIDE / min(frame.width, frame.height))
    image = frame.to_image(width=round(frame.width * scale), height=round(frame.height * scale), interpolation="AREA")
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
