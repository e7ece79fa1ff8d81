"""Run a bundle's graphs over posts, encoding each distinct text and image once."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from cachetools import LRUCache
from PIL import Image

from eanbs.bundle import Manifest
from eanbs.cache import digest
from eanbs.preprocessing.images import DECODERS, UnusableImage, as_viewed, decode, read_file
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.preprocessing.text import clean
from eanbs.scoring.runtime import Device, Graph

Picture = Path | bytes | Image.Image | UnusableImage
Post = tuple[str, tuple[Picture, ...]]
"""A text, and the images to try in order."""

T = TypeVar("T")

_TEXT_CACHE_BYTES = 64 * 2**20
_IMAGE_CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True, slots=True)
class Outcome:
    outputs: dict[str, float]
    """Of the head. Empty if the post has nothing to go on."""
    has_text: bool
    has_image: bool
    image_problem: str | None


@dataclass
class _Decoded:
    """An image on its way through the encoder: first a problem or pixels, then features."""

    lock: threading.Lock
    problem: str | None = None
    pixels: np.ndarray | None = None
    features: Arrays | None = None


class Engine:
    def __init__(self, folder: Path, manifest: Manifest, device: Device) -> None:
        self._screen = manifest.screen
        self._preprocessor = Preprocessor(folder, manifest.inputs)
        graphs = {name: Graph(folder / f"{name}.onnx", device) for name in manifest.encoders}
        self._image_graph = graphs.pop("image")
        self._text_graphs = list(graphs.values())
        self._head = Graph(folder / "head.onnx", device)
        self._no_text, self._no_image = (
            {name: np.zeros(shape, np.float32) for graph in some for name, shape in graph.shapes.items()}
            for some in (self._text_graphs, [self._image_graph])
        )
        self._texts = _cache(_TEXT_CACHE_BYTES, self._no_text)
        self._images = _cache(_IMAGE_CACHE_BYTES, self._no_image)
        self._image_batch = 64 if device == "cuda" else 4
        self._lock = threading.Lock()

    def run(self, posts: Sequence[Post]) -> list[Outcome]:
        with self._lock, ThreadPoolExecutor(DECODERS) as pool:
            # Images are decoded while the text encoders run.
            found: dict[str, _Decoded] = {}
            guard = threading.Lock()
            pending = [pool.submit(self._first_usable, images, found, guard) if images else None for _, images in posts]
            texts = [clean(text, self._preprocessor.format.cleaning) for text, _ in posts]
            text_features = self._encode_texts(texts)
            images = [each.result() if each else None for each in pending]
            self._encode_images(found)

        image_features = [image.features if image else None for image in images]
        outputs: dict[int, dict[str, float]] = {}
        scorable = [at for at, text in enumerate(texts) if text or image_features[at]]
        for batch in _batches(sorted(scorable, key=lambda at: len(texts[at])), 32):
            arrays = self._preprocessor.inputs_for(self._head.inputs, [texts[at] for at in batch])
            arrays |= _stack([text_features.get(texts[at], self._no_text) for at in batch])
            arrays |= _stack([image_features[at] or self._no_image for at in batch])
            arrays["image_mask"] = np.array([image_features[at] is not None for at in batch], np.int64)
            results = {name: values.tolist() for name, values in self._head.run(arrays).items()}
            outputs |= {at: {name: values[row] for name, values in results.items()} for row, at in enumerate(batch)}
        return [
            Outcome(outputs.get(at, {}), bool(texts[at]), bool(image_features[at]), image.problem if image else None)
            for at, image in enumerate(images)
        ]

    def _encode_texts(self, texts: Sequence[str]) -> dict[str, Arrays]:
        features = {text: self._texts[text] for text in texts if text in self._texts}
        new = [text for text in dict.fromkeys(texts) if text and text not in features]
        for batch in _batches(sorted(new, key=lambda text: len(self._preprocessor.tokenizer.encode(text))), 16):
            results: Arrays = {}
            for graph in self._text_graphs:
                results |= graph.run(self._preprocessor.inputs_for(graph.inputs, batch))
            for text, each in zip(batch, _unstack(results), strict=True):
                features[text] = self._texts[text] = each
        return features

    def _first_usable(self, images: Sequence[Picture], found: dict[str, _Decoded], guard: threading.Lock) -> _Decoded:
        """Or else the first one, with its problem."""
        tried = []
        for image in images:
            tried.append(self._decode(image, found, guard))
            if not tried[-1].problem:
                return tried[-1]
        return tried[0]

    def _decode(self, image: Picture, found: dict[str, _Decoded], guard: threading.Lock) -> _Decoded:
        decoded = _Decoded(threading.Lock())
        try:
            if isinstance(image, UnusableImage):
                raise UnusableImage(str(image))
            source = (
                as_viewed(image)
                if isinstance(image, Image.Image)
                else read_file(image)
                if isinstance(image, Path)
                else image
            )
            key = digest(source) if isinstance(source, bytes) else f"{source.size} {digest(source.tobytes())}"
            with guard:
                decoded.features = self._images.get(key)
                decoded = found.setdefault(key, decoded)
            with decoded.lock:
                if decoded.features is None and decoded.pixels is None and not decoded.problem:
                    viewed = self._screen.check(decode(source) if isinstance(source, bytes) else source)
                    decoded.pixels = self._preprocessor.format.pixels.pixels(viewed)
        except UnusableImage as error:
            decoded.problem = str(error)
        return decoded

    def _encode_images(self, found: dict[str, _Decoded]) -> None:
        new = [(key, each.pixels) for key, each in found.items() if each.pixels is not None]
        for batch in _batches(new, self._image_batch):
            results = self._image_graph.run({"pixel_values": np.stack([pixels for _, pixels in batch])})
            for (key, _), each in zip(batch, _unstack(results), strict=True):
                found[key].features = self._images[key] = each


def _cache(size: int, example: Arrays) -> "LRUCache[str, Arrays]":
    # The 2 KiB are the key and Python's own objects.
    return LRUCache(size // (2048 + sum(array.nbytes for array in example.values())))


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _unstack(arrays: Arrays) -> list[Arrays]:
    """Copies, so that one cached row does not keep its whole batch alive."""
    return [
        {name: row.copy() for name, row in zip(arrays, rows, strict=True)}
        for rows in zip(*arrays.values(), strict=True)
    ]
