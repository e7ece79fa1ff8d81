"""Reduce a video to a few distinct key frames."""

import io
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from eanbs.post import ImageProblem, UnusableImage
from eanbs.preprocessing.ocr.wordiness import is_mostly_words

MAX_SECONDS = 600
MAX_FRAMES = 40
_MAX_FRAME_PIXELS = 4096 * 2304
_MAX_DECODED_PIXELS = 1_500_000_000
"""Bounds decoding time. A pixel count, unlike a timeout, gives the same frames on every machine."""
_LEAST_COST = 200_000
_MAX_PACKETS = 120 * MAX_SECONDS
_SIDE = 640
_LATE_START = 1

# In grey levels out of 255.
_MIN_DEVIATION = 12
_MIN_CHANGE = 4

_CODECS = ("h264", "hevc", "vp8", "vp9", "av1", "libdav1d", "mpeg4", "mjpeg")
# With no protocol allowed, a reference to another file or a URL inside the container cannot be opened.
_OPTIONS = {"protocol_whitelist": "none", "codec_whitelist": ",".join(_CODECS), "max_pixels": str(_MAX_FRAME_PIXELS)}
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_IMAGE_BRANDS = (b"avif", b"avis", *HEIC_BRANDS)


def container_of(content: bytes) -> str | None:
    """Detect a video's container from its magic bytes. Playlists never match, so FFmpeg never follows one."""
    if content[4:8] in (b"ftyp", b"moov", b"mdat", b"wide") and content[8:12] not in _IMAGE_BRANDS:
        return "mp4"
    if content.startswith(b"\x1a\x45\xdf\xa3"):
        return "webm"
    return "avi" if content.startswith(b"RIFF") and content[8:12] == b"AVI " else None


def is_informative(frame: Image.Image) -> bool:
    """Tell whether a frame is more than a fade or a plain slate."""
    return _outline(frame).std() >= _MIN_DEVIATION or is_mostly_words(frame)


def first_informative_frame(content: bytes) -> Image.Image:
    """Return the frame that is scored, which is the first of `key_frames`."""
    with closing(_informative_frames(io.BytesIO(content))) as frames:
        return next(frames)


def key_frames(content: bytes) -> list[Image.Image]:
    """Return frames sampled across a video, without near-duplicates."""
    return _distinct(_informative_frames(io.BytesIO(content)))


def key_frame_video(file: BinaryIO) -> bytes:
    """Encode a large video's key frames as a small stand-in video. The input is streamed, never loaded whole."""
    frames = _distinct(_informative_frames(file))
    import av

    with av.open(buffer := io.BytesIO(), "w", "mp4", {"fflags": "+bitexact"}) as slides:
        stream = slides.add_stream("mjpeg", 1, width=frames[0].width, height=frames[0].height, pix_fmt="yuvj444p")
        for second, frame in enumerate(frames):
            frame.resize(frames[0].size).save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=0)
            packet = av.Packet(jpeg.getvalue())
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1), True
            packet.pts, packet.dts, packet.duration = second, second, 1
            slides.mux(packet)
    return buffer.getvalue()


def _distinct(frames: Iterator[Image.Image]) -> list[Image.Image]:
    kept: list[tuple[Image.Image, np.ndarray]] = []
    for frame in frames:
        outline = _outline(frame)
        if all(np.abs(outline - earlier).mean() >= _MIN_CHANGE for _, earlier in kept):
            kept.append((frame, outline))
    return [frame for frame, _ in kept]


def _outline(frame: Image.Image) -> np.ndarray:
    return np.asarray(frame.resize((32, 32), Image.Resampling.BOX).convert("L"), np.float32)


def _informative_frames(file: BinaryIO) -> Generator[Image.Image, None, None]:
    """Yield the sampled frames, skipping fades and plain slates. Raise `UnusableImage` if there are none."""
    try:
        import av
    except ImportError as error:
        raise UnusableImage(ImageProblem.UNSUPPORTED) from error
    problem: ImageProblem | None = ImageProblem.UNREADABLE
    try:
        for frame in _sampled_frames(av, file):
            if is_informative(frame):
                problem = None
                yield frame
            elif problem:
                problem = ImageProblem.BLANK
    except (av.FFmpegError, ValueError, OSError):
        pass  # Use a corrupt video as far as it decodes.
    if problem:
        raise UnusableImage(problem)


def ends_early(path: Path) -> bool:
    """Tell whether a video is truncated well before its stated duration. Always False without the media extra."""
    try:
        import av
    except ImportError:
        return False
    try:
        with path.open("rb") as content, _open(av, content) as file:
            stated = (file.duration or 0) / av.time_base
            return stated <= MAX_SECONDS and _last_moment(file, list(file.streams)) < 0.9 * stated - 1
    except (av.FFmpegError, ValueError, OSError):
        return True


def _open(av: Any, content: BinaryIO) -> Any:
    container = container_of(content.read(12))
    content.seek(0)
    return av.open(content, format=container, options=_OPTIONS.copy(), metadata_errors="ignore")


def _sampled_frames(av: Any, content: BinaryIO) -> Iterator[Image.Image]:
    with _open(av, content) as file:
        stream = file.streams.best("video")
        if stream is None or stream.codec_context is None or stream.codec_context.name not in _CODECS:
            return
        # A broadcast clip keeps its original timestamps, and some containers measure duration from time zero.
        start = float((stream.start_time or 0) * stream.time_base)
        is_plain = file.duration and start < _LATE_START
        seconds = file.duration / av.time_base if is_plain else _last_moment(file, stream) - start
        pixels = max(stream.width * stream.height, _LEAST_COST)
        if seconds > MAX_SECONDS or pixels > _MAX_FRAME_PIXELS:
            raise UnusableImage(ImageProblem.TOO_LARGE)
        stream.codec_context.options = _OPTIONS.copy()
        stream.codec_context.thread_count = 1
        # If a video is too long to decode in full, only its I-frames are decoded.
        is_short = seconds * float(stream.guessed_rate or 30) * pixels <= _MAX_DECODED_PIXELS
        gap, due, spent, sampled = max(0.4, seconds / MAX_FRAMES), 0.0, 0, 0
        for packet in islice(file.demux(stream), _MAX_PACKETS):
            is_due = packet.pts is None or (packet.is_keyframe and packet.pts * packet.time_base >= due)
            for frame in packet.decode() if is_short or is_due else ():
                spent += max(frame.width * frame.height, _LEAST_COST)
                if (frame.time or 0) >= due or not sampled:
                    due, sampled = (frame.time or 0) + gap, sampled + 1
                    yield _as_shown(frame, stream.sample_aspect_ratio or 1)
                if spent > _MAX_DECODED_PIXELS or sampled == MAX_FRAMES:
                    return


def _last_moment(file: Any, stream: Any) -> float:
    """Return the last timestamp, by demuxing without decoding. A browser's recording states no duration."""
    times = (packet.pts * packet.time_base for packet in islice(file.demux(stream), _MAX_PACKETS) if packet.pts)
    seconds = float(max(times, default=0))
    file.seek(0)
    return seconds


def _as_shown(frame: Any, pixel_shape: float) -> Image.Image:
    """Scale a frame, applying its video's pixel aspect ratio and display matrix (rotation and mirroring)."""
    width = frame.width * min(max(pixel_shape, 0.25), 4)
    scale = min(1, _SIDE / min(width, frame.height))
    size = {"width": max(1, round(width * scale)), "height": max(1, round(frame.height * scale))}
    image = frame.to_image(**size, interpolation="AREA")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    # The matrix takes the point (x, y) to (ax + cy, bx + dy).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].astype(float)
    if a * d < b * c:
        image, a, b = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), -a, -b
    return image.rotate(-round(math.degrees(math.atan2(b, a))), expand=True)
