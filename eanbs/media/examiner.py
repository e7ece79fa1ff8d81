"""Examine a file in one pass: check its quality, run OCR, and extract and embed its stills.

Each result is cached by content hash, so a file that has been examined is not decoded again.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from eanbs.cores import CORES
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import COPY_ENCODER
from eanbs.media.open_file import OpenFile, open_file
from eanbs.media.stills import Still, as_jpeg, small_copy
from eanbs.post import ImageContent, ImageFile, ImageProblem, StoredImage, UnusableImage, first_usable
from eanbs.preprocessing.images.decoding import DECODING, DRAFT_SIDE, with_decoded
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.preprocessing.ocr.picture_words import WordReader, WordsProblem
from eanbs.runtime import Arrays
from eanbs.storage.cache import Cache
from eanbs.storage.hashing import digest
from eanbs.storage.source_code import code_hash

_NOT_READ: Arrays = dict.fromkeys(("words", "problem"), np.empty(0, np.uint8))
ImageFiles = tuple[ImageFile, ...]


@dataclass(frozen=True)
class Examination:
    key: str
    words: str
    words_problem: WordsProblem | None
    stills: list[Still]


class Examiner:
    def __init__(
        self,
        cache: Cache,
        quality_filter: QualityFilter,
        word_reader: WordReader | None,
        copy_encoder: Encoder | None = None,
        side: int | None = DRAFT_SIDE,
    ) -> None:
        """Set up the steps. OCR is skipped without a `word_reader`, and the stills without a `copy_encoder`."""
        self._cache, self._side = cache, side
        self._filter, self.word_reader, self._copy_encoder = quality_filter, word_reader, copy_encoder
        decoding = f"{side} {code_hash(__name__, *DECODING)}"
        self._check_identity = f"check {decoding} {quality_filter} {code_hash(QualityFilter.__module__)}"
        self._words_identity = f"words {decoding} {word_reader and word_reader.identity}"
        self._stills_identity = (
            f"stills {decoding} {copy_encoder and copy_encoder.identity} {code_hash(Still.__module__)}"
        )

    @classmethod
    def of(
        cls, folder: EncoderFolder, cache: Cache, takes_stills: bool, reader: WordReader | None = None
    ) -> "Examiner":
        """Build the CPU examiner of a bundle or an index. `reader` overrides its OCR reader."""
        copy_encoder = folder.encoder(COPY_ENCODER.name) if takes_stills else None
        filter, side = folder.contents.quality_filter, folder.contents.inputs.decoded_side
        return cls(cache, filter, reader or folder.word_reader(), copy_encoder, side)

    def examine(self, file: ImageContent) -> Examination:
        """Examine a file, or raise `UnusableImage`."""
        with self.open(file) as opened:
            return self.examine_opened(opened)

    def open(self, file: ImageContent) -> AbstractContextManager[OpenFile]:
        return open_file(file, self._side, with_frames=self._copy_encoder is not None)

    def examine_opened(self, file: OpenFile) -> Examination:
        if problem := _text(self._cached(self._check_identity, self._check, file)["problem"]):
            raise UnusableImage(ImageProblem(problem))
        read = self._cached(self._words_identity, self._read, file) if self.word_reader else _NOT_READ
        words = _text(read["words"])
        words_problem = cast(WordsProblem, _text(read["problem"])) or None
        stills = self._cached(self._stills_identity, self._take_stills, file) if self._copy_encoder else {}
        return Examination(file.key, words, words_problem, _as_stills(stills, file.key, words))

    def _cached(self, identity: str, step: Callable[[OpenFile], Arrays], file: OpenFile) -> Arrays:
        key = digest(f"{identity} {file.key}".encode())
        if not (answer := self._cache.get(key)):
            self._cache.set(key, answer := step(file), file.key)
        return answer

    def _check(self, file: OpenFile) -> Arrays:
        try:
            self._filter.check(file.image())
        except UnusableImage as error:
            if error.problem is ImageProblem.UNSUPPORTED:
                raise  # Not cached, since installing a decoder fixes it.
            return {"problem": _array(error.problem.value)}
        return {"problem": _array("")}

    def _read(self, file: OpenFile) -> Arrays:
        assert self.word_reader
        words = self.word_reader.read(file.image(), file.finer_image)
        return {"words": _array(words.text), "problem": _array(words.problem or "")}

    def _take_stills(self, file: OpenFile) -> Arrays:
        encoder = self._copy_encoder
        assert encoder
        if jpegs := [as_jpeg(frame, quality=88) for frame in file.frames()]:
            keys = list(map(digest, jpegs))
            inputs = [with_decoded(jpeg, encoder.pixels) for jpeg in jpegs]
        else:
            jpegs = [small_copy(file.image())]
            keys = [file.key]
            inputs = [encoder.pixels(file.image())]
        (output,) = encoder.graph.shapes  # A bundle of format 1 has another name for it.
        embeddings = np.concatenate([encoder.graph.run(each)[output] for each in inputs]).astype(np.float16)
        contents = {key: np.frombuffer(jpeg, np.uint8) for key, jpeg in zip(keys, jpegs, strict=True)}
        return {"keys": _array(" ".join(keys)), "embeddings": embeddings, **contents}


def _array(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def _text(array: NDArray[np.uint8]) -> str:
    return array.tobytes().decode()


def _as_stills(taken: Arrays, file: str, words: str) -> list[Still]:
    return [
        Still(key, file, "" if number else words, taken["embeddings"][number], taken[key].tobytes())
        for number, key in enumerate(_text(taken["keys"]).split() if taken else ())
    ]


def usable_keys(posts: Iterable[ImageFiles], open_file: Callable[[StoredImage], str]) -> dict[ImageFiles, list[str]]:
    """Map each post's images to the keys of the usable ones. The first of those is the one that is scored."""
    lists = list(dict.fromkeys(posts))
    files = list(dict.fromkeys(file for images in lists for file in images))
    with ThreadPoolExecutor(CORES) as pool:
        opened = pool.map(lambda file: first_usable([file], open_file), files)
        progress = tqdm(opened, total=len(files), desc="Reading pictures", mininterval=2)
        keys = {file: key for file, key in zip(files, progress, strict=True) if isinstance(key, str)}
    return {images: list(dict.fromkeys(keys[file] for file in images if file in keys)) for images in lists}
