"""Make all the arrays that a model takes."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from cachetools import LRUCache, cached
from PIL import Image
from tokenizers import Tokenizer

from eanbs.config import RulesVersion
from eanbs.preprocessing.images.decoding import DRAFT_SIDE, decode
from eanbs.preprocessing.images.pixels import PixelFormat
from eanbs.preprocessing.ocr.picture_words import WordReader, stored_models, with_words
from eanbs.preprocessing.text.cleaning import Cleaning, clean
from eanbs.preprocessing.text.ngrams import ngram_ids
from eanbs.preprocessing.text.tokens import WORDS, TokenFormat
from eanbs.runtime import Arrays


@dataclass(frozen=True)
class InputFormat:
    """The preprocessing configuration: all that determines a post's input arrays, except the tokenizer files."""

    cleaning: Cleaning
    encoders: dict[str, TokenFormat | PixelFormat]
    """Each encoder's input format, by graph name."""
    reads_words: bool = False
    """Whether the OCR text of a post's image is appended to its text."""
    rules: RulesVersion = 2
    """The version of the OCR rules."""

    @property
    def pixel_formats(self) -> dict[str, PixelFormat]:
        return {graph: format for graph, format in self.encoders.items() if isinstance(format, PixelFormat)}

    @property
    def decoded_side(self) -> int | None:
        """The minimum side to which a large JPEG may be downscaled in decoding, or None for full size."""
        return max((format.decoded_side or 0 for format in self.pixel_formats.values()), default=DRAFT_SIDE) or None


@cached(LRUCache(maxsize=2), key=xxhash.xxh3_128_digest, lock=threading.Lock())
def _parse(tokenizer: bytes) -> Tokenizer:
    """Parse a tokenizer, cached: parsing takes seconds, and one process may load the same one several times."""
    return Tokenizer.from_buffer(tokenizer)


class Preprocessor:
    """Applies an `InputFormat`, with the tokenizers in `folder` (a bundle, or a workspace's features)."""

    def __init__(self, folder: Path, format: InputFormat) -> None:
        self.format = format
        self._folder = folder
        self._word_reader = WordReader(stored_models(folder), format.rules) if format.reads_words else None
        self._tokenizers: dict[TokenFormat, Tokenizer] = {}
        self._loading = threading.Lock()

    def tokenizer(self, format: TokenFormat = WORDS) -> Tokenizer:
        """Load a tokenizer on its first use, since a large one takes a second and training needs only one."""
        with self._loading:
            if format not in self._tokenizers:
                self._tokenizers[format] = _parse((self._folder / format.tokenizer_file).read_bytes())
        return self._tokenizers[format]

    @property
    def max_tokens(self) -> int:
        truncation = self.tokenizer().truncation
        assert truncation
        return truncation["max_length"]

    def clean(self, text: str) -> str:
        return clean(text, self.format.cleaning)

    def text_with_words(self, text: str, image: bytes) -> str:
        """Append an image's OCR text to a text, as `model.onnx` expects. OCR runs in full precision."""
        return with_words(text, self._word_reader.read_file(image).text) if self._word_reader else text

    def decode(self, content: bytes) -> Image.Image:
        return decode(content, self.format.decoded_side)

    def inputs_for(
        self, format: TokenFormat | PixelFormat, cleaned: Sequence[Any], images: Sequence[Image.Image | None] = ()
    ) -> Arrays:
        """Make one encoder's inputs, from the texts or from the images."""
        if isinstance(format, TokenFormat):
            return format.inputs(self.tokenizer(format), cleaned)
        return format.inputs(images)

    def head_inputs(self, cleaned: Sequence[str], has_image: Sequence[bool], ngrams: bool = False) -> Arrays:
        """Build the head's inputs other than the encoder outputs. Only bundles before format 4 may take `ngrams`."""
        arrays = self.inputs_for(WORDS, cleaned)
        arrays["text_mask"] = np.array([bool(text) for text in cleaned], np.int64)
        arrays["image_mask"] = np.array(has_image, np.int64)
        if ngrams:
            arrays["ngram_ids"] = ngram_ids(cleaned, self.format.cleaning)
        return arrays

    def model_inputs(self, texts: Sequence[str], images: Sequence[Image.Image | None]) -> Arrays:
        """Make every input that a graph of the bundle may take, from raw texts and decoded images."""
        cleaned = [self.clean(text) for text in texts]
        arrays = self.head_inputs(cleaned, [image is not None for image in images], ngrams=True)
        for format in self.format.encoders.values():
            arrays |= self.inputs_for(format, cleaned, images)
        return arrays
