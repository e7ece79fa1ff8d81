"""The arrays that the networks take."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

from eanbs.preprocessing.ngrams import ngram_ids

Arrays = dict[str, NDArray[Any]]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class PixelFormat:
    resize: int
    """Both sides are stretched to this, and the centre is cropped."""
    crop: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def pixels(self, image: Image.Image) -> NDArray[np.float32]:
        """(3, crop, crop)"""
        margin = (self.resize - self.crop) // 2
        resized = np.asarray(image.resize((self.resize, self.resize), Image.Resampling.BILINEAR))
        cropped = resized[margin : margin + self.crop, margin : margin + self.crop].transpose(2, 0, 1)
        mean, std = (np.array(values, np.float32)[:, None, None] for values in (self.mean, self.std))
        return ((np.ascontiguousarray(cropped, np.float32) / 255 - mean) / std).astype(np.float32, copy=False)


@dataclass(frozen=True)
class InputFormat:
    """All that turns a post into arrays, beside the tokenizer's own file."""

    cleaning: Literal["light", "paper"]
    pixels: PixelFormat


class Preprocessor:
    def __init__(self, folder: Path, format: InputFormat) -> None:
        self.format = format
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._folder = folder

    @cached_property
    def _caption_tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self._folder / "caption_tokenizer.json"))

    def caption_inputs(self, texts: Sequence[str]) -> Arrays:
        """Of cleaned texts, for SigLIP 2's text tower, which was trained on lower case."""
        encodings = self._caption_tokenizer.encode_batch_fast([text.lower() for text in texts])
        return {"caption_ids": np.array([each.ids for each in encodings], np.int64)}

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """In tokens."""
        return [len(self.tokenizer.encode(text)) for text in texts]

    def text_inputs(self, texts: Sequence[str]) -> Arrays:
        """Of cleaned texts, padded to the longest."""
        encodings = self.tokenizer.encode_batch_fast(list(texts))
        return {
            "input_ids": np.array([each.ids for each in encodings], np.int64),
            "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
            "text_mask": np.array([bool(text) for text in texts], np.int64),
        }

    def inputs_for(self, names: Collection[str], texts: Sequence[str]) -> Arrays:
        """At least those of `names` that are made from cleaned texts."""
        return {
            **(self.text_inputs(texts) if "input_ids" in names else {}),
            **(self.caption_inputs(texts) if "caption_ids" in names else {}),
            **({"ngram_ids": ngram_ids(texts)} if "ngram_ids" in names else {}),
        }

    def image_inputs(self, images: Sequence[Image.Image | None]) -> Arrays:
        size = self.format.pixels.crop
        pixels = np.zeros((len(images), 3, size, size), np.float32)
        for row, image in enumerate(images):
            if image is not None:
                pixels[row] = self.format.pixels.pixels(image)
        return {"pixel_values": pixels, "image_mask": np.array([image is not None for image in images], np.int64)}
