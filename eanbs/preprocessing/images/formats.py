"""The file formats of images."""

import io
from functools import cache

from PIL import Image

from eanbs.post import ImageProblem, UnusableImage
from eanbs.preprocessing.images.video import HEIC_BRANDS, container_of, first_informative_frame

NEEDS_MEDIA_EXTRA = 'HEIC images and videos need the media extra. In the checkout, run: pip install ".[media]"'

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"eXIf")
_MAX_PNG_CHUNKS = 100_000


def open_image(content: bytes) -> Image.Image:
    """Open an image lazily, detecting its format from its content. A video gives its first informative frame."""
    if container_of(content):
        return first_informative_frame(content)
    if content[4:8] == b"ftyp" and content[8:12] in HEIC_BRANDS and b"avif" not in content[12:40]:
        if not _can_read_heic():
            raise UnusableImage(ImageProblem.UNSUPPORTED)
        return Image.open(io.BytesIO(content), formats=["HEIF"])
    return Image.open(io.BytesIO(content), formats=_FORMATS)


def file_suffix(content: bytes) -> str | None:
    """Return the usual suffix for an image's format, or None if this is no image."""
    if container := container_of(content):
        return f".{container}"
    try:
        format = open_image(without_png_metadata(content) or content).format or ""
    except UnusableImage:
        format = "HEIF"
    except (OSError, ValueError, RuntimeError, Image.DecompressionBombError):
        return None
    return {"JPEG": ".jpg", "MPO": ".jpg", "HEIF": ".heic"}.get(format, f".{format.lower()}")


@cache
def _can_read_heic() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return True


def without_png_metadata(content: object) -> bytes | None:
    """Strip a PNG's metadata chunks. Return None if it is not a PNG or has none."""
    if not isinstance(content, bytes) or not content.startswith(_PNG):
        return None
    kept, start = [_PNG], len(_PNG)
    for _ in range(_MAX_PNG_CHUNKS):
        # A chunk is its data's length, its type, the data and a checksum.
        end = start + 12 + int.from_bytes(content[start : start + 4])
        if end > len(content):
            break
        if content[start + 4 : start + 8] in _PNG_PIXEL_CHUNKS:
            kept.append(content[start:end])
        start = end
    bare = b"".join(kept)
    return bare if len(bare) < start else None
