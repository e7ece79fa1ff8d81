"""Run a bundle's graphs over posts, encoding each distinct text and image once."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

from eanbs.bundle import PROBES, Manifest, Precision, graph_path
from eanbs.preprocessing.images import CORES, DECODERS
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.preprocessing.text import clean
from eanbs.scoring.images import Decoded, Decoder, Picture
from eanbs.scoring.runtime import Device, Graph

T = TypeVar("T")
Post = tuple[str, tuple[Picture, ...]]
"""A text, and the images to try in order."""

_TEXT_CACHE_BYTES = 64 * 2**20
_IMAGE_CACHE_BYTES = 256 * 2**20
_MAX_CACHED = 20_000


@dataclass(frozen=True, slots=True)
class Outcome:
    outputs: dict[str, float]
    """Of the head. Empty if the post has nothing to go on."""
    has_text: bool
    has_image: bool
    image_problem: str | None


class Engine:
    """On a CPU each core runs small batches of its own, so that none waits for another. A GPU gets large ones."""

    def __init__(self, folder: Path, manifest: Manifest, device: Device, precision: Precision) -> None:
        self._folder, self._screen, self._device = folder, manifest.screen, device
        self._text_batch, self._image_batch, self._runners = (128, 64, 1) if device == "cuda" else (8, 1, CORES)
        with ThreadPoolExecutor(len(manifest.encoders)) as pool:
            # Sessions load in threads while this one parses the tokenizers, which takes as long.
            graphs = pool.map(lambda name: Graph(graph_path(folder, name, precision), device), manifest.encoders)
            self._head = Graph(graph_path(folder, "head"), device)
            self._preprocessor = Preprocessor(folder, manifest.inputs)
            if "caption" in manifest.encoders:
                self._preprocessor.caption_inputs([""])
            self._encoders = dict(zip(manifest.encoders, graphs, strict=True))
        self._text_graphs = [graph for name, graph in self._encoders.items() if name != "image"]
        self._no_text, self._no_image = _zeros(self._text_graphs), _zeros([self._encoders["image"]])
        self._texts = _cache(_TEXT_CACHE_BYTES, self._no_text)
        self._images = _cache(_IMAGE_CACHE_BYTES, self._no_image)
        self._lock = threading.Lock()

    def probe_errors(self) -> dict[str, float]:
        """How far each encoder output is from full precision on the bundle's probes, relative to its size."""
        with np.load(self._folder / PROBES, allow_pickle=False) as file, ThreadPoolExecutor(self._runners) as pool:
            probes = dict(file)
            results = list(pool.map(lambda graph: graph.run(probes), self._encoders.values()))
        outputs = {name: values for each in results for name, values in each.items()}
        return {
            name: float(np.linalg.norm(each - probes[name]) / np.linalg.norm(probes[name]))
            for name, each in outputs.items()
        }

    def run(self, posts: Sequence[Post]) -> list[Outcome]:
        decoder = Decoder(self._screen, self._preprocessor.format.pixels, self._images.get)
        with self._lock, ThreadPoolExecutor(DECODERS) as decoders, ThreadPoolExecutor(self._runners) as runners:
            decoding = [decoders.submit(decoder.first_usable, images) if images else None for _, images in posts]
            texts = [clean(text, self._preprocessor.format.cleaning) for text, _ in posts]
            features = {text: self._texts[text] for text in texts if text in self._texts}
            new_texts = [text for text in dict.fromkeys(texts) if text and text not in features]
            text_runs = [runners.submit(self._encode_texts, batch) for batch in self._by_length(new_texts)]
            image_runs = [
                runners.submit(self._encode_images, each) for each in batched(_new(decoding), self._image_batch)
            ]
            for text_run in text_runs:
                features |= text_run.result()
                self._texts.update(text_run.result())
            for image_run in image_runs:
                self._images.update(image_run.result())

            images = [each.result() if each else Decoded() for each in decoding]
            scorable = sorted(
                (at for at, text in enumerate(texts) if text or images[at].features), key=lambda at: len(texts[at])
            )

            def finish(batch: list[int]) -> dict[int, dict[str, float]]:
                arrays = self._preprocessor.inputs_for(self._head.inputs, [texts[at] for at in batch])
                arrays |= _stack([features.get(texts[at], self._no_text) for at in batch])
                arrays |= _stack([images[at].features or self._no_image for at in batch])
                arrays["image_mask"] = np.array([images[at].features is not None for at in batch], np.int64)
                results = {name: values.tolist() for name, values in self._head.run(arrays).items()}
                return {at: {name: values[row] for name, values in results.items()} for row, at in enumerate(batch)}

            finished = runners.map(finish, batched(scorable, max(32, self._text_batch)))
            outputs = {at: values for each in finished for at, values in each.items()}
        return [
            Outcome(outputs.get(at, {}), bool(texts[at]), image.features is not None, image.problem)
            for at, image in enumerate(images)
        ]

    def _by_length(self, texts: list[str]) -> Iterator[list[str]]:
        """On a CPU a batch has one length. Padding would shift the last bits, and int8 rounding would magnify that."""
        lengths = dict(zip(texts, self._preprocessor.lengths(texts), strict=True))
        ordered = sorted(texts, key=lengths.__getitem__, reverse=True)
        for _, alike in groupby(ordered, lambda text: self._device == "cpu" and lengths[text]):
            yield from batched(alike, self._text_batch)

    def _encode_texts(self, texts: list[str]) -> dict[str, Arrays]:
        results: Arrays = {}
        for graph in self._text_graphs:
            results |= graph.run(self._preprocessor.inputs_for(graph.inputs, texts))
        return dict(zip(texts, _unstack(results), strict=True))

    def _encode_images(self, images: list[Decoded]) -> dict[str, Arrays]:
        pixels = np.stack([image.pixels for image in images if image.pixels is not None])
        rows = _unstack(self._encoders["image"].run({"pixel_values": pixels}))
        for image, features in zip(images, rows, strict=True):
            with image.lock:
                image.features, image.pixels = features, None
        return {image.key: features for image, features in zip(images, rows, strict=True)}


def _new(decoding: Iterable[Future[Decoded] | None]) -> Iterator[Decoded]:
    """Each image that needs encoding, as soon as it is decoded."""
    seen = set()
    for image in (each.result() for each in decoding if each):
        if image.pixels is not None and image not in seen:
            seen.add(image)
            yield image


def _zeros(graphs: Sequence[Graph]) -> Arrays:
    return {name: np.zeros(shape, np.float32) for graph in graphs for name, shape in graph.shapes.items()}


def _cache(size: int, example: Arrays) -> "LRUCache[str, Arrays]":
    return LRUCache(min(_MAX_CACHED, size // sum(array.nbytes for array in example.values())))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    return iter(lambda: list(islice(stream, size)), [])


def _stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _unstack(arrays: Arrays) -> list[Arrays]:
    """Copies, so that one cached row does not keep its whole batch alive."""
    rows = zip(*arrays.values(), strict=True)
    return [{name: values.copy() for name, values in zip(arrays, row, strict=True)} for row in rows]
