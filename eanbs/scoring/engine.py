"""Run a bundle's graphs over posts, encoding each distinct text and image once."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from eanbs.bundle import PROBES, Manifest, Precision, graph_path
from eanbs.post import ImageProblem, Post, batched, first_usable
from eanbs.preprocessing.images import CORES, DECODERS
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.scoring.images import Decoder, ImageInProgress
from eanbs.scoring.runtime import Device, Graph

_TEXT_CACHE_BYTES = 64 * 2**20
_IMAGE_CACHE_BYTES = 256 * 2**20
_MAX_CACHED = 20_000

PostImage = ImageInProgress | ImageProblem | None
FeaturesByKey = dict[str, Arrays]
"""The encoders' outputs for some cleaned texts, or for some images by their keys."""


@dataclass(frozen=True)
class Batching:
    texts: int
    images: int
    head: int
    at_once: int
    """The number of batches that run side by side."""


# On a CPU each core runs small batches of its own, so that none waits for another. A GPU gets large ones.
_BATCHING = {"cpu": Batching(8, 1, 32, at_once=CORES), "cuda": Batching(128, 64, 128, at_once=1)}


@dataclass(frozen=True, slots=True)
class Outcome:
    outputs: dict[str, float]
    """The head's outputs. There are none if the post has nothing to go on."""
    has_text: bool
    has_image: bool
    image_problem: ImageProblem | None


@dataclass(frozen=True, slots=True)
class _EncodedPost:
    cleaned: str
    text_features: Arrays | None
    image_features: Arrays | None


class Engine:
    def __init__(self, folder: Path, manifest: Manifest, device: Device, precision: Precision) -> None:
        self._folder, self._filter, self._device = folder, manifest.quality_filter, device
        self._batching = _BATCHING[device]
        self._format = manifest.inputs
        self._preprocessor = Preprocessor(folder, self._format)
        with ThreadPoolExecutor(len(manifest.encoders)) as pool:
            # The graphs load in other threads while this one parses the tokenizers, which takes as long.
            graphs = pool.map(lambda name: Graph(graph_path(folder, name, precision), device), manifest.encoders)
            self._head = Graph(graph_path(folder, "head"), device)
            for token_format in self._format.token_formats.values():
                self._preprocessor.tokenizer(token_format)
            self._encoders = dict(zip(manifest.encoders, graphs, strict=True))
        self._no_text = _zero_outputs(self._encoders[name] for name in self._format.token_formats)
        self._no_image = _zero_outputs(self._encoders[name] for name in self._format.pixel_formats)
        self._text_cache = _cache(_TEXT_CACHE_BYTES, self._no_text)
        self._image_cache = _cache(_IMAGE_CACHE_BYTES, self._no_image)
        self._lock = threading.Lock()

    def probe_errors(self) -> dict[str, float]:
        """Measure how far each encoder output is from full precision on the bundle's probes, relative to its size."""
        with np.load(self._folder / PROBES, allow_pickle=False) as file:
            probes = dict(file)
        with ThreadPoolExecutor(self._batching.at_once) as pool:
            results = list(pool.map(lambda graph: graph.run(probes), self._encoders.values()))
        return {
            name: float(np.linalg.norm(values - probes[name]) / np.linalg.norm(probes[name]))
            for outputs in results
            for name, values in outputs.items()
        }

    def run(self, posts: Sequence[Post]) -> list[Outcome]:
        """Score a window of posts. Its images are decoded while its texts are encoded."""
        decoder = Decoder(self._filter, self._format, self._image_cache.get)
        with (
            self._lock,
            ThreadPoolExecutor(DECODERS) as decoders,
            ThreadPoolExecutor(self._batching.at_once) as runners,
        ):
            decoding = [decoders.submit(first_usable, post.images, decoder.open) for post in posts if post.images]
            cleaned = [self._preprocessor.clean(post.text) for post in posts]
            text_features = self._encode(cleaned, decoding, runners)

            decoded = (future.result() for future in decoding)
            images = [next(decoded) if post.images else None for post in posts]
            encoded = [
                _EncodedPost(text, text_features.get(text), _features_of(image))
                for text, image in zip(cleaned, images, strict=True)
            ]
            outputs = self._run_head(encoded, runners)
        return [
            Outcome(
                outputs.get(position, {}),
                has_text=bool(cleaned[position]),
                has_image=isinstance(image, ImageInProgress),
                image_problem=image if isinstance(image, ImageProblem) else None,
            )
            for position, image in enumerate(images)
        ]

    def _encode(self, cleaned: list[str], decoding: list[Future[PostImage]], runners: Executor) -> FeaturesByKey:
        """Encode what the caches lack. The texts' features are returned, and each image is given its own."""
        text_features = {text: self._text_cache[text] for text in cleaned if text in self._text_cache}
        new_texts = [text for text in dict.fromkeys(cleaned) if text and text not in text_features]
        text_runs = [runners.submit(self._encode_texts, batch) for batch in self._text_batches(new_texts)]
        image_batches = batched(_new_images(decoding), self._batching.images)
        image_runs = [runners.submit(self._encode_images, batch) for batch in image_batches]
        for run in text_runs:
            text_features |= run.result()
            self._text_cache.update(run.result())
        for run in image_runs:
            self._image_cache.update(run.result())
        return text_features

    def _text_batches(self, texts: list[str]) -> Iterator[list[str]]:
        lengths = dict(zip(texts, self._preprocessor.count_tokens(texts), strict=True))
        longest_first = sorted(texts, key=lengths.__getitem__, reverse=True)
        if self._device == "cuda":
            yield from batched(longest_first, self._batching.texts)
            return
        # On a CPU a batch has one length. Padding would shift the last bits, and int8's rounding would magnify that.
        for _, same_length in groupby(longest_first, lengths.__getitem__):
            yield from batched(same_length, self._batching.texts)

    def _encode_texts(self, texts: list[str]) -> FeaturesByKey:
        outputs: Arrays = {}
        for name, token_format in self._format.token_formats.items():
            outputs |= self._encoders[name].run(self._preprocessor.token_inputs(token_format, texts))
        return dict(zip(texts, _unstack(outputs), strict=True))

    def _encode_images(self, images: list[ImageInProgress]) -> FeaturesByKey:
        singles = [image.inputs for image in images if image.inputs]
        inputs = {name: np.concatenate([single[name] for single in singles]) for name in singles[0]}
        outputs: Arrays = {}
        for name in self._format.pixel_formats:
            outputs |= self._encoders[name].run(inputs)
        features = dict(zip((image.key for image in images), _unstack(outputs), strict=True))
        for image in images:
            with image.lock:
                image.features, image.inputs = features[image.key], None
        return features

    def _run_head(self, posts: list[_EncodedPost], runners: Executor) -> dict[int, dict[str, float]]:
        """Return the head's outputs by position, for the posts that have a text or an image."""
        scorable = [position for position, post in enumerate(posts) if post.text_features or post.image_features]
        by_length = sorted(scorable, key=lambda position: len(posts[position].cleaned))
        batches = batched((posts[position] for position in by_length), self._batching.head)
        outputs = [row for rows in runners.map(self._run_head_batch, batches) for row in rows]
        return dict(zip(by_length, outputs, strict=True))

    def _run_head_batch(self, posts: list[_EncodedPost]) -> list[dict[str, float]]:
        inputs = self._preprocessor.head_inputs(
            [post.cleaned for post in posts],
            has_image=[post.image_features is not None for post in posts],
            ngrams="ngram_ids" in self._head.inputs,
        )
        inputs |= _stack([post.text_features or self._no_text for post in posts])
        inputs |= _stack([post.image_features or self._no_image for post in posts])
        columns = {name: values.tolist() for name, values in self._head.run(inputs).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _new_images(decoding: Iterable[Future[PostImage]]) -> Iterator[ImageInProgress]:
    """Yield each image that needs encoding once, as soon as it is decoded."""
    yielded = set()
    for future in decoding:
        image = future.result()
        if isinstance(image, ImageInProgress) and image.inputs is not None and image not in yielded:
            yielded.add(image)
            yield image


def _features_of(image: PostImage) -> Arrays | None:
    return image.features if isinstance(image, ImageInProgress) else None


def _zero_outputs(graphs: Iterable[Graph]) -> Arrays:
    """Make the features that stand in for a missing text or image."""
    return {name: np.zeros(shape, np.float32) for graph in graphs for name, shape in graph.shapes.items()}


def _cache(size_in_bytes: int, example: Arrays) -> "LRUCache[str, Arrays]":
    return LRUCache(min(_MAX_CACHED, size_in_bytes // sum(array.nbytes for array in example.values())))


def _stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _unstack(arrays: Arrays) -> list[Arrays]:
    """Split a batch into its rows. They are copied, so that one cached row does not keep its whole batch alive."""
    rows = zip(*arrays.values(), strict=True)
    return [{name: values.copy() for name, values in zip(arrays, row, strict=True)} for row in rows]
