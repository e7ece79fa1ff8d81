"""Store a file in the images folder if it is a complete image or video."""

import shutil
from pathlib import Path

from eanbs.post import ImageProblem, SpooledImage, StoredImage, UnusableImage
from eanbs.preprocessing.images.decoding import with_decoded
from eanbs.preprocessing.images.formats import file_suffix
from eanbs.preprocessing.images.image_bytes import MAX_BYTES
from eanbs.preprocessing.images.video import container_of, ends_early
from eanbs.storage.files import flush_to_disk
from eanbs.storage.hashing import hash_file

Stored = tuple[str, str | None]
"""An outcome and, if it is `ok`, the file's path relative to the table."""


def keep_if_valid(draft: Path, name: str) -> Stored:
    """Validate a temporary file and rename it to its final name. A soft 404 page is rejected."""
    outcome, suffix = examine(draft)
    if not suffix:
        return outcome, None
    flush_to_disk(draft)
    return outcome, f"{draft.parent.name}/{draft.rename(draft.with_name(name + suffix)).name}"


def examine(path: Path) -> tuple[str, str | None]:
    """Return a file's outcome, and its suffix if it is worth keeping."""
    is_large = path.stat().st_size > MAX_BYTES
    with path.open("rb") as file:
        content = file.read(12 if is_large else -1)
    if not (suffix := file_suffix(content)):
        return "too_large" if is_large else "not_an_image", None
    is_whole = not ends_early(path) if container_of(content) else _decodes_to_its_end(content)
    return ("ok", suffix) if is_whole else ("broken_image", None)


def _decodes_to_its_end(content: bytes) -> bool:
    try:
        with_decoded(content, lambda image: None, side=32)
    except UnusableImage as error:
        return error.problem is not ImageProblem.UNREADABLE
    # A truncated GIF still decodes, so check for its trailer byte.
    return not content.startswith(b"GIF8") or content.rstrip(b"\0\r\n ").endswith(b";")


def copy_own(image: StoredImage, folder: Path) -> Stored:
    """Copy an image that needs no download into the folder of images."""
    draft = folder / ".own.part"
    try:
        if isinstance(image, bytes | SpooledImage):
            draft.write_bytes(image if isinstance(image, bytes) else image.read_bytes())
        else:
            with image.open("rb") as source, draft.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        return keep_if_valid(draft, hash_file(draft))
    except (FileNotFoundError, PermissionError):
        return ImageProblem.UNREADABLE.value, None
    finally:
        draft.unlink(missing_ok=True)
