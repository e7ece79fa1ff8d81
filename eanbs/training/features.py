"""The stage `features`: run the frozen encoders once for each distinct text and image, and store their outputs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.config import Params
from eanbs.curation.posts import load_posts, texts_with_words
from eanbs.curation.shards import Shards
from eanbs.encoders.bert import MeanOfTokens
from eanbs.encoders.cache import Features
from eanbs.encoders.encoder import Encoder, find_encoders
from eanbs.encoders.encoding import encode_images, encode_texts
from eanbs.encoders.frozen import best_device
from eanbs.encoders.loading import load_tokenizer
from eanbs.encoders.table import EncoderRow
from eanbs.model.features import Feature
from eanbs.preprocessing.inputs import InputFormat, Preprocessor
from eanbs.preprocessing.tokens import TokenFormat
from eanbs.training.dataset import WORD_WIDTH, Description
from eanbs.workspace import Summary, Workspace

_NOTHING = ""
"""This is the first text and the first image, whose row stands in for a missing one."""


def run(workspace: Workspace, params: Params) -> Summary:
    encoders = find_encoders(params, workspace.root)
    folder = workspace.features
    folder.mkdir(parents=True)
    preprocessor = _save_tokenizers(encoders, params, folder)

    posts = load_posts(workspace)
    cleaned = [preprocessor.clean(text) for text in texts_with_words(posts)]
    texts = sorted({_NOTHING, *cleaned})
    images = [_NOTHING, *posts["image"].drop_nulls().unique().sort()]
    # Test posts are encoded in full precision, so that their predictions are those that the bundle gives.
    is_test = posts["split"] == "test"
    rough_texts = set(texts).difference(pl.Series(cleaned).filter(is_test))
    rough_images = set(images).difference(posts["image"].filter(is_test))
    shards = Shards(workspace.images)
    features: list[Feature] = []
    for encoder in encoders:
        if isinstance(format := encoder.row.preprocessing, TokenFormat):
            outputs = encode_texts(encoder, preprocessor.tokenizer(format), texts, rough_texts)
            features += _store(outputs, len(texts), encoder.row, folder)
        else:
            outputs = encode_images(encoder, images, lambda key: shards.content(key) if key else b"", rough_images)
            features += _store(outputs, len(images), encoder.row, folder)

    index = posts.select(
        "key",
        cleaned=pl.Series(cleaned),
        text_row=_positions(cleaned, texts),
        image_row=_positions(posts["image"].fill_null(_NOTHING).to_list(), images),
    )
    index.write_parquet(folder / "index.parquet")
    if params.model.embeddings == "encoder":
        np.save(folder / "word_table.npy", _narrow_word_table(encoders[0]), allow_pickle=False)
    origins = {each.row.name: each.origin for each in encoders}
    Description(format=preprocessor.format, encoders=origins, features=tuple(features)).save(folder)
    return {"texts": len(texts) - 1, "images": len(images) - 1, "device": best_device().type}


def _save_tokenizers(encoders: Sequence[Encoder], params: Params, folder: Path) -> Preprocessor:
    """Write the text encoders' tokenizers into `folder`, and return a preprocessor that reads them from there."""
    for encoder in encoders:
        if isinstance(format := encoder.row.preprocessing, TokenFormat):
            load_tokenizer(encoder.weights, format, params.text.max_tokens).save(str(folder / format.tokenizer_file))
    formats = {encoder.row.name: encoder.row.preprocessing for encoder in encoders}
    return Preprocessor(folder, InputFormat(params.text.cleaning, formats, params.quality.read_words))


def _positions(values: Sequence[str], distinct: Sequence[str]) -> pl.Series:
    position_of = {value: position for position, value in enumerate(distinct)}
    return pl.Series([position_of[value] for value in values])


def _store(outputs: Iterator[Features], count: int, row: EncoderRow, folder: Path) -> list[Feature]:
    """Write a .npy file for each of an encoder's outputs, as a stream, since a mapped file crashes on a full disk."""
    features = []
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in row.outputs}
        for position, arrays in enumerate(outputs):
            for name, array in arrays.items():
                if position == 0:
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                    np.lib.format.write_array_header_1_0(files[name], header)
                    features.append(Feature(name, row.modality, array.shape[-1], name == row.aligned_output))
                files[name].write(array.tobytes())
    return features


def _narrow_word_table(text_encoder: Encoder) -> NDArray[np.float16]:
    """Project the text encoder's word table onto its leading principal components. No post has a say in it."""
    network = text_encoder.network.module
    assert isinstance(network, MeanOfTokens)
    table = network.word_table().cpu()
    centred = table.sub_(table.mean(0)).numpy()  # NumPy multiplies several times faster here than PyTorch.
    narrow = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -WORD_WIDTH:]
    return (narrow / narrow.std()).astype(np.float16)
