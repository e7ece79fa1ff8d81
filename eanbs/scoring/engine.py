"""Run a bundle's graphs over posts, encoding each distinct text and image once."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Literal
from weakref import WeakValueDictionary

import numpy as np

from eanbs.bundle import Manifest
from eanbs.cores import CORES
from eanbs.encoders import probes
from eanbs.encoders.encoder import Encoder, runners_for
from eanbs.encoders.folder import EncoderFolder, require_same_as_on_cpu
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.media.examiner import Examiner
from eanbs.post import ImageContent, ImageProblem, Modality, Post, batched, first_usable, prefetch_one
from eanbs.preprocessing.ocr.picture_words import WordsProblem, with_words
from eanbs.runtime import Arrays, Device, graph_path
from eanbs.storage.cache import DiskCache, MemoryCache

WINDOW = 256
"""The number of posts that are sorted into batches together."""
_HEAD_BATCH = {"cpu": 32, "cuda": 128}

Sharing = Literal["nothing", "words", "stills", "features"]
"""What a detector shares with other steps through the per-user cache.

`stills` are for a step that looks for copies, and `features` are those of a workspace's posts. Both include `words`.
"""


@dataclass(frozen=True, slots=True)
class Outcome:
    id: str
    outputs: dict[str, float]
    """The head's outputs. Empty if the post has no usable text or image."""
    text: str
    """The cleaned text, including the picture's OCR text."""
    picture: str | None
    """The key of the image file that was used."""
    image_problem: ImageProblem | None
    words_problem: WordsProblem | None


@dataclass(eq=False)
class _Picture:
    """A distinct picture on its way through the encoders."""

    key: str
    words: str
    words_problem: WordsProblem | None
    features: Arrays = field(default_factory=dict)
    inputs: dict[str, Arrays] = field(default_factory=dict)
    """Its pixels for each encoder that has yet to run, by the encoder's name."""


@dataclass(frozen=True, slots=True)
class _EncodedPost:
    cleaned: str
    features: Arrays
    has_image: bool


_Window = list[tuple[Post, Future[_Picture | ImageProblem | None] | None]]


class Engine:
    def __init__(
        self,
        folder: EncoderFolder,
        manifest: Manifest,
        precision: str,
        shares: Sharing,
        with_pictures: bool,
        device: Device,
    ) -> None:
        """Load the graphs. If `with_pictures` is false, load only what text-only posts need."""
        memory, self._preprocessor, self._manifest = MemoryCache(), folder.preprocessor, manifest
        self._with_pictures = with_pictures
        for_pictures = {*manifest.inputs.pixel_formats, *manifest.paired_encoders}
        names = [name for name in manifest.encoders if with_pictures or name not in for_pictures]
        self.encoders = folder.load(names, device, precision, DiskCache() if shares == "features" else memory)
        self.device, self.precision = device, self.encoders[TEXT_ENCODER.name].precision
        reader = folder.word_reader(device, self.precision) if with_pictures else None
        if reader and device == "cuda":
            reader.warm_up()
        self.examiner = Examiner.of(
            folder, memory if shares == "nothing" else DiskCache(), shares == "stills" and with_pictures, reader
        )
        self._head = folder.graph("head", device)
        of_the_post = self._preprocessor.head_inputs([""], [False], ngrams=True)
        shapes = {name: shape for name, shape in self._head.input_shapes.items() if name not in of_the_post}
        self._zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        """Placeholders for the features that a post lacks."""
        self._pictures: WeakValueDictionary[str, _Picture] = WeakValueDictionary()
        """The pictures of the windows in flight, so that a repeated one is encoded once."""
        self._lock = threading.Lock()
        if device == "cuda":
            waves = {
                name: np.cos((zeros + 1).cumsum()).reshape(zeros.shape) / 20 for name, zeros in self._zeros.items()
            }
            inputs = self._head_inputs([_EncodedPost(text, waves, has_image=True) for text in probes.TEXTS])
            require_same_as_on_cpu(self._head, graph_path(folder.path, "head"), inputs)

    def _encoders(self, modality: Modality) -> dict[str, Encoder]:
        return {name: each for name, each in self.encoders.items() if each.modality == modality}

    def run(self, posts: Iterable[Post]) -> Iterator[Outcome]:
        """Score posts a window at a time. The next window's images are decoded while the encoders work on this one."""
        decoders = ThreadPoolExecutor(CORES)
        try:
            for window in prefetch_one(self._start(each, decoders) for each in batched(posts, WINDOW)):
                yield from self._finish(window)
        finally:
            decoders.shutdown(cancel_futures=True)

    def _start(self, posts: list[Post], decoders: Executor) -> _Window:
        return [
            (post, decoders.submit(first_usable, post.images, partial(self._open, post)) if post.images else None)
            for post in posts
        ]

    def _open(self, post: Post, content: ImageContent) -> _Picture:
        """Check an image, read its words, and preprocess the same pixels for the encoders. Raises `UnusableImage`."""
        if not self._with_pictures:
            raise EanbsError("A post has a picture, but the bundle was loaded for texts alone.")
        with self.examiner.open(content) as file:
            examined = self.examiner.examine_opened(file)
            picture = _Picture(file.key, examined.words, examined.words_problem)
            if not self._manifest.image_beside_text and self._cleaned(post, picture):
                return picture
            if under_way := self._pictures.get(file.key):
                return under_way
            for name, encoder in self._encoders("image").items():
                if known := encoder.known(file.key):
                    picture.features |= known
                else:
                    picture.inputs[name] = encoder.pixels(file.image())
            self._pictures[file.key] = picture
            return picture

    def _cleaned(self, post: Post, picture: _Picture | None) -> str:
        return self._preprocessor.clean(with_words(post.text, picture.words if picture else ""))

    def _finish(self, window: _Window) -> list[Outcome]:
        images = [opening and opening.result() for _, opening in window]
        pictures = [image if isinstance(image, _Picture) else None for image in images]
        cleaned = [self._cleaned(post, picture) for (post, _), picture in zip(window, pictures, strict=True)]
        with self._lock, runners_for(self.device) as runners:
            outputs = self._run_head(self._encode(cleaned, pictures, runners), runners)
        return [
            Outcome(
                window[position][0].id,
                outputs.get(position, {}),
                text=cleaned[position],
                picture=image.key if isinstance(image, _Picture) else None,
                image_problem=image if isinstance(image, ImageProblem) else None,
                words_problem=image.words_problem if isinstance(image, _Picture) else None,
            )
            for position, image in enumerate(images)
        ]

    def _encode(self, cleaned: list[str], pictures: list[_Picture | None], runners: Executor) -> list[_EncodedPost]:
        waiting = [picture for picture in pictures if picture and picture.inputs]
        of_texts: dict[str, Arrays] = {text: {} for text in cleaned if text}
        with_picture = [text for text, picture in zip(cleaned, pictures, strict=True) if text and picture]
        image_runs = [
            encoder.encode({each.key: each.inputs[name] for each in waiting if name in each.inputs}, runners)
            for name, encoder in self._encoders("image").items()
        ]
        text_runs = [
            encoder.encode_texts(with_picture if name in self._manifest.paired_encoders else of_texts, runners)
            for name, encoder in self._encoders("text").items()
        ]
        of_images: dict[str, Arrays] = {picture.key: {} for picture in waiting}
        for key, outputs in chain(*image_runs):
            of_images[key] |= outputs
        for text, outputs in chain(*text_runs):
            of_texts[text] |= outputs
        for picture in waiting:
            picture.features |= of_images[picture.key]
            picture.inputs = {}
        posts = zip(cleaned, (picture.features if picture else {} for picture in pictures), strict=True)
        return [_EncodedPost(text, of_texts.get(text, {}) | of_image, bool(of_image)) for text, of_image in posts]

    def _run_head(self, posts: list[_EncodedPost], runners: Executor) -> dict[int, dict[str, float]]:
        """Return the head's outputs by position, for the posts that have a text or an image."""
        scorable = [position for position, post in enumerate(posts) if post.features]
        by_length = sorted(scorable, key=lambda position: len(posts[position].cleaned))
        batches = batched((posts[position] for position in by_length), _HEAD_BATCH[self.device])
        outputs = [row for rows in runners.map(self._run_head_batch, batches) for row in rows]
        return dict(zip(by_length, outputs, strict=True))

    def _run_head_batch(self, posts: list[_EncodedPost]) -> list[dict[str, float]]:
        columns = {name: values.tolist() for name, values in self._head.run(self._head_inputs(posts)).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _head_inputs(self, posts: list[_EncodedPost]) -> Arrays:
        cleaned = [post.cleaned for post in posts]
        has_image = [post.has_image for post in posts]
        inputs = self._preprocessor.head_inputs(cleaned, has_image, ngrams="ngram_ids" in self._head.inputs)
        for name, zeros in self._zeros.items():
            inputs[name] = np.stack([post.features.get(name, zeros) for post in posts])
        return inputs
