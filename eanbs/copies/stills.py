"""The still pictures of a file: an image itself, or a video's key frames. Copies are looked for among these."""

import io
from dataclasses import dataclass

from eanbs.hashing import digest
from eanbs.preprocessing.images import with_decoded
from eanbs.preprocessing.picture_words import WordReader
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.video import container_of, key_frames


@dataclass(frozen=True)
class Still:
    key: str
    content: bytes
    words: str


def stills_of(content: bytes, filter: QualityFilter, word_reader: WordReader | None) -> list[Still]:
    """Raises `UnusableImage`. Only the first still has its words read, since a model sees only that one."""
    with_decoded(content, lambda image: filter.check(image).size)
    words = word_reader.read(content) if word_reader else ""
    pictures = frames_as_files(content) if container_of(content) else [content]
    return [Still(digest(each), each, "" if number else words) for number, each in enumerate(pictures)]


def frames_as_files(video: bytes) -> list[bytes]:
    files = []
    for frame in key_frames(video):
        frame.save(buffer := io.BytesIO(), "JPEG", quality=88)
        files.append(buffer.getvalue())
    return files
