"""Run the frozen encoders once per distinct text and image, and lay their outputs out for training."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import torch

from eanbs.bundle import Origin
from eanbs.cache import Features, cached_features, digest
from eanbs.config import Params
from eanbs.data.shards import Shards
from eanbs.model.encoders import IMAGE_NETWORKS, TextEncoder, best_device, load_caption_tokenizer, load_tokenizer
from eanbs.model.towers import Tower, find_towers
from eanbs.preprocessing import REVISION
from eanbs.preprocessing.images import DECODERS
from eanbs.preprocessing.inputs import Arrays, InputFormat, Preprocessor
from eanbs.preprocessing.text import clean
from eanbs.training.dataset import WORD_WIDTH, Description, load_posts
from eanbs.workspace import Summary, Workspace

_NOTHING = ""
"""The key of the first row, which stands in for a missing text or image."""


def run(workspace: Workspace, params: Params) -> Summary:
    towers = find_towers(params, workspace.root, {})
    folder = workspace.features
    folder.mkdir(parents=True)
    tokenizer = load_tokenizer(towers["text"].weights, params.text.max_tokens)
    tokenizer.save(str(folder / "tokenizer.json"))
    format = InputFormat(params.text.cleaning, IMAGE_NETWORKS[params.image.encoder].pixels)
    preprocessor = Preprocessor(folder, format)
    posts = load_posts(workspace)
    cleaned = [clean(text, format.cleaning) for text in posts["text"]]

    # In order of length, so that a batch holds little padding.
    distinct = sorted({*cleaned} - {_NOTHING})
    by_length = [_NOTHING, *(text for _, text in sorted(zip(preprocessor.lengths(distinct), distinct, strict=True)))]
    texts = {digest(text.encode()): text for text in by_length}
    _store(encode_texts(towers["text"], preprocessor, by_length), len(texts), folder)

    if "caption" in towers:
        load_caption_tokenizer(towers["caption"].weights).save(str(folder / "caption_tokenizer.json"))
        captions = _encode(
            towers["caption"],
            "caption",
            list(texts),
            lambda keys: preprocessor.caption_inputs([texts[key] for key in keys]),
            "captions",
        )
        _store(captions, len(texts), folder)

    shards = Shards(workspace.images)
    images = [_NOTHING, *posts["image"].drop_nulls().unique().sort()]
    with ThreadPoolExecutor(DECODERS) as pool:

        def pixels(keys: Sequence[str]) -> Arrays:
            return preprocessor.image_inputs(list(pool.map(lambda key: shards.image(key) if key else None, keys)))

        setting = f"{params.image.encoder} {format.pixels}"
        _store(_encode(towers["image"], setting, images, pixels, "images"), len(images), folder)

    text_rows, image_rows = ({each: row for row, each in enumerate(keys)} for keys in (by_length, images))
    index = posts.select("key", cleaned=pl.Series(cleaned), text_row=pl.Series([text_rows[text] for text in cleaned]))
    index = index.with_columns(image_row=pl.Series([image_rows[image or _NOTHING] for image in posts["image"]]))
    index.write_parquet(folder / "index.parquet")
    if params.model.embeddings == "encoder":
        np.save(folder / "word_table.npy", _narrow_table(towers["text"]), allow_pickle=False)
    origins = {name: Origin(name=tower.weights.name, revision=tower.weights.revision) for name, tower in towers.items()}
    Description(format=format, encoders=origins).save(folder)
    return {"texts": len(texts) - 1, "images": len(images) - 1, "device": best_device().type}


def encode_texts(tower: Tower, preprocessor: Preprocessor, cleaned: Sequence[str]) -> Iterator[Features]:
    """Of distinct texts, in order."""
    texts = {digest(text.encode()): text for text in cleaned}
    setting = f"text {digest(preprocessor.tokenizer.to_str().encode())}"
    return _encode(
        tower, setting, list(texts), lambda keys: preprocessor.text_inputs([texts[key] for key in keys]), "texts"
    )


def _encode(
    tower: Tower, setting: str, keys: list[str], inputs: Callable[[Sequence[str]], Arrays], kind: str
) -> Iterator[Features]:
    device = best_device()
    batch = (64 if device.type == "cuda" else 4) * (1 if kind == "images" else 4)
    identity = f"{tower.weights.revision} {setting} {REVISION}"
    return cached_features(
        identity, keys, lambda some: tower.load().to(device).encode(inputs(some)), f"Encoding {kind}", batch
    )


def _store(features: Iterator[Features], count: int, folder: Path) -> None:
    """One .npy file per feature. It is written as a stream: a mapped file would crash on a full disk."""
    with ExitStack() as stack:
        files = {}
        for each in features:
            for name, array in each.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.npy").open("wb"))
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                    np.lib.format.write_array_header_1_0(files[name], header)
                files[name].write(array.tobytes())


def _narrow_table(tower: Tower) -> np.ndarray:
    """The text encoder's word table on its leading principal components. No post has a say in it."""
    encoder = tower.load()
    assert isinstance(encoder, TextEncoder)
    table = encoder.word_table().cpu()
    table = table - table.mean(0)
    narrow = table @ torch.linalg.eigh(table.T @ table).eigenvectors[:, -WORD_WIDTH:]
    return (narrow / narrow.std()).half().numpy()
