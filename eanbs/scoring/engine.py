"""Run a bundle's graphs over posts, encoding each distinct text and image once."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from eanbs.bundle import PROBES, Manifest, Precision, graph_path
from eanbs.post import ImageProblem, Post, batched, first_usable, one_ahead
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.inputs import Arrays, Preprocessor
from eanbs.preprocessing.picture_words import with_words
from eanbs.scoring.images import Decoder, EncodedImage, ImageInProgress
from eanbs.scoring.padding import pad
from eanbs.scoring.recent import Recent
from eanbs.scoring.runtime import Device, Graph, relative_errors, starting_on

WINDOW = 256
"""This many posts are sorted into batches together."""
_TEXT_CACHE_BYTES = 64 * 2**20
_IMAGE_CACHE_BYTES = 256 * 2**20

PostImage = ImageInProgress | ImageProblem | None
FeaturesByText = dict[str, Arrays]
"""The encoders' outputs for some cleaned texts."""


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


@dataclass(frozen=True)
class _Window:
    posts: list[Post]
    decoding: list[Future[PostImage]]
    """There is one for each post that names an image."""


class Engine:
    def __init__(self, folder: Path, manifest: Manifest, device: Device, precision: Precision) -> None:
        self._filter, self._format, self._device = manifest.quality_filter, manifest.inputs, device
        self._batching = _BATCHING[device]
        self._preprocessor = Preprocessor(folder, self._format)
        with starting_on(device):
            self._load_graphs(folder, precision)
            self.probe_errors = self._run_probes(folder)
            """How far each encoder output is from full precision on the bundle's probes."""
        self._no_text = _zero_outputs(self._encoders[name] for name in self._format.token_formats)
        self._no_image = _zero_outputs(self._encoders[name] for name in self._format.pixel_formats)
        self._text_cache = Recent[Arrays](_TEXT_CACHE_BYTES, self._no_text)
        self._image_cache = Recent[EncodedImage](_IMAGE_CACHE_BYTES, self._no_image)
        self._lock = threading.Lock()

    def _load_graphs(self, folder: Path, precision: Precision) -> None:
        names = self._format.encoders
        with ThreadPoolExecutor(len(names)) as pool:
            # The graphs load in other threads while this one parses the tokenizers, which takes as long.
            graphs = pool.map(lambda name: Graph(graph_path(folder, name, precision), self._device), names)
            self._head = Graph(graph_path(folder, "head"), self._device)
            for token_format in self._format.token_formats.values():
                self._preprocessor.tokenizer(token_format)
            self._encoders = dict(zip(names, graphs, strict=True))

    def _run_probes(self, folder: Path) -> dict[str, float]:
        """Run every graph once. cuDNN loads only now, so this is when a GPU shows that it cannot run the model."""
        with np.load(folder / PROBES, allow_pickle=False) as file:
            probes = dict(file)
        count = len(probes["input_ids"])
        self._run(self._head, probes | self._preprocessor.head_inputs(["a probe"] * count, [True] * count, ngrams=True))
        with ThreadPoolExecutor(self._batching.at_once) as pool:
            results = pool.map(lambda graph: self._run(graph, probes), self._encoders.values())
            return {name: error for outputs in results for name, error in relative_errors(outputs, probes).items()}

    def _run(self, graph: Graph, arrays: Arrays) -> Arrays:
        if self._device == "cpu":
            return graph.run(arrays)
        inputs = pad({name: arrays[name] for name in graph.inputs}, self._preprocessor.max_tokens)
        count = len(arrays[graph.inputs[0]])
        return {name: values[:count] for name, values in graph.run(inputs).items()}

    def run(self, posts: Iterable[Post]) -> Iterator[Outcome]:
        """Score posts a window at a time. The next window's images are decoded while the encoders work on this one."""
        decoders = ThreadPoolExecutor(CORES)
        try:
            for window in one_ahead(self._start(each, decoders) for each in batched(posts, WINDOW)):
                yield from self._finish(window)
        finally:
            decoders.shutdown(cancel_futures=True)

    def _start(self, posts: list[Post], decoders: Executor) -> _Window:
        decoder = Decoder(self._filter, self._preprocessor, self._image_cache.get)
        return _Window(
            posts, [decoders.submit(first_usable, post.images, decoder.open) for post in posts if post.images]
        )

    def _finish(self, window: _Window) -> list[Outcome]:
        with self._lock, ThreadPoolExecutor(self._batching.at_once) as runners:
            image_batches = batched(self._new_images(window.decoding), self._batching.images)
            image_runs = [runners.submit(self._encode_images, batch) for batch in image_batches]
            decoded = (future.result() for future in window.decoding)
            images = [next(decoded) if post.images else None for post in window.posts]

            texts = (with_words(post.text, _words_of(image)) for post, image in zip(window.posts, images, strict=True))
            cleaned = list(map(self._preprocessor.clean, texts))
            text_features = self._text_features(cleaned, runners)
            for run in image_runs:
                run.result()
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

    def _text_features(self, cleaned: list[str], runners: Executor) -> FeaturesByText:
        features = {text: known for text in cleaned if (known := self._text_cache.get(text))}
        new_texts = [text for text in dict.fromkeys(cleaned) if text and text not in features]
        for encoded in runners.map(self._encode_texts, self._text_batches(new_texts)):
            features |= encoded
            self._text_cache.update(encoded)
        return features

    def _new_images(self, decoding: Iterable[Future[PostImage]]) -> Iterator[ImageInProgress]:
        """Yield each image that needs encoding once, as soon as it is decoded."""
        seen = set()
        for future in decoding:
            image = future.result()
            if isinstance(image, ImageInProgress) and image.inputs is not None and image not in seen:
                seen.add(image)
                if known := self._image_cache.get(image.key):  # The window before this one has encoded it since.
                    image.finish(known.features)
                else:
                    yield image

    def _text_batches(self, texts: list[str]) -> Iterator[list[str]]:
        lengths = dict(zip(texts, self._preprocessor.count_tokens(texts), strict=True))
        longest_first = sorted(texts, key=lengths.__getitem__, reverse=True)
        if self._device == "cuda":
            yield from batched(longest_first, self._batching.texts)
            return
        # On a CPU a batch has one length. Padding would shift the last bits, and int8's rounding would magnify that.
        for _, same_length in groupby(longest_first, lengths.__getitem__):
            yield from batched(same_length, self._batching.texts)

    def _encode_texts(self, texts: list[str]) -> FeaturesByText:
        outputs: Arrays = {}
        for name, token_format in self._format.token_formats.items():
            outputs |= self._run(self._encoders[name], self._preprocessor.token_inputs(token_format, texts))
        return dict(zip(texts, _unstack(outputs), strict=True))

    def _encode_images(self, images: list[ImageInProgress]) -> None:
        singles = [image.inputs for image in images if image.inputs]
        inputs = {name: np.concatenate([single[name] for single in singles]) for name in singles[0]}
        outputs: Arrays = {}
        for name in self._format.pixel_formats:
            outputs |= self._run(self._encoders[name], inputs)
        for image, features in zip(images, _unstack(outputs), strict=True):
            image.finish(features)
            self._image_cache.update({image.key: EncodedImage(features, image.words)})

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
        columns = {name: values.tolist() for name, values in self._run(self._head, inputs).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _words_of(image: PostImage) -> str:
    return image.words if isinstance(image, ImageInProgress) else ""


def _features_of(image: PostImage) -> Arrays | None:
    return image.features if isinstance(image, ImageInProgress) else None


def _zero_outputs(graphs: Iterable[Graph]) -> Arrays:
    """Make the features that stand in for a missing text or image."""
    return {name: np.zeros(shape, np.float32) for graph in graphs for name, shape in graph.shapes.items()}


def _stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _unstack(arrays: Arrays) -> list[Arrays]:
    """Split a batch into its rows. They are copied, so that one cached row does not keep its whole batch alive."""
    rows = zip(*arrays.values(), strict=True)
    return [{name: values.copy() for name, values in zip(arrays, row, strict=True)} for row in rows]
