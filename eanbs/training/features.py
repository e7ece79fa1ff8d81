"""The stage `features`: run the frozen encoders once for each distinct text and image, and store their outputs."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.config import Params
from eanbs.curation.posts import load_posts_and_feed, texts_with_words
from eanbs.curation.shards import Shards
from eanbs.encoders.pretrained import Pretrained, find_encoders
from eanbs.encoders.table import TEXT_ENCODER, EncoderRow
from eanbs.errors import EanbsError
from eanbs.model.features import Feature
from eanbs.preprocessing.text.cleaning import clean
from eanbs.preprocessing.text.tokens import WORDS
from eanbs.runtime import Arrays
from eanbs.storage.cache import DiskCache
from eanbs.storage.files import scratch_folder
from eanbs.training.description import WORD_WIDTH, FeatureDescription
from eanbs.training.encoding import encode_all, encoding_with
from eanbs.workspace import Summary, Workspace
from eanbs_export.encoders.storing import identity_of, store_encoders

_NOTHING = ""
"""The key of row 0 for both texts and images, which stands in for a missing one."""


def run(workspace: Workspace, params: Params) -> Summary:
    posts = load_posts_and_feed(workspace)
    shards = Shards(workspace.images)
    folder = workspace.features
    pretrained = find_encoders(params, workspace.root, with_images=bool(posts["image"].count()))
    cleaned = [clean(text, params.text.cleaning) for text in texts_with_words(posts)]
    keys = {"text": sorted({_NOTHING, *cleaned}), "image": [_NOTHING, *posts["image"].drop_nulls().unique().sort()]}
    with_picture = {text for text, image in zip(cleaned, posts["image"], strict=True) if image}
    folder.mkdir(parents=True)
    features: list[Feature] = []
    with scratch_folder(workspace.scratch) as exported:
        reads_words, rules = params.quality.read_words, params.quality.rules
        contents = store_encoders(exported, pretrained, params.text.cleaning, reads_words=reads_words, rules=rules)
        shutil.copyfile(exported / WORDS.tokenizer_file, folder / WORDS.tokenizer_file)
        with encoding_with(exported, contents, pretrained) as (encoders, runners):
            for row in (each.row for each in pretrained):
                wanted = [key if key in with_picture or not row.is_paired else _NOTHING for key in keys[row.modality]]
                outputs = encode_all(encoders[row.name], wanted, shards.content, runners)
                features += _store(outputs, len(keys[row.modality]), row, folder)

    index = posts.select(
        "key",
        cleaned=pl.Series(cleaned),
        text_row=_positions(cleaned, keys["text"]),
        image_row=_positions(posts["image"].fill_null(_NOTHING).to_list(), keys["image"]),
    )
    index.write_parquet(folder / "index.parquet")
    if params.model.embeddings == "encoder":
        np.save(folder / "word_table.npy", _word_table(pretrained[0]), allow_pickle=False)
    device, precision = encoders[TEXT_ENCODER.name].device, encoders[TEXT_ENCODER.name].precision
    FeatureDescription(
        format=contents.inputs,
        encoders=contents.encoders,
        operations=contents.operations,
        precision=precision,
        features=tuple(features),
    ).save(folder)
    return {"texts": len(keys["text"]) - 1, "images": len(keys["image"]) - 1, "device": device, "precision": precision}


def _positions(values: Sequence[str], distinct: Sequence[str]) -> pl.Series:
    position_of = {value: position for position, value in enumerate(distinct)}
    return pl.Series([position_of[value] for value in values])


def _store(outputs: Iterator[Arrays], count: int, row: EncoderRow, folder: Path) -> list[Feature]:
    """Stream each of an encoder's outputs to a .npy file. A memory-mapped file would crash on a full disk."""
    features = []
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.npy").open("wb")) for name in row.outputs}
        for position, arrays in enumerate(outputs):
            for name, wide in arrays.items():
                if not np.abs(wide).max() <= np.finfo(np.float16).max:
                    raise EanbsError(f"The encoder's {name} is too large for half precision. Check its weights.")
                array = wide.astype(np.float16)
                if position == 0:
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                    np.lib.format.write_array_header_1_0(files[name], header)
                    features.append(Feature(name, row.modality, array.shape[-1], name == row.aligned_output))
                files[name].write(array.tobytes())
    return features


def _word_table(text_encoder: Pretrained) -> NDArray[np.float16]:
    cache, key = DiskCache(), f"word table {WORD_WIDTH} {identity_of(text_encoder)}"
    if not (known := cache.get(key)):
        from eanbs_export.encoders.exporting import reduce_word_table  # It brings torch, which is slow to import.

        cache.set(key, known := {"table": reduce_word_table(text_encoder, WORD_WIDTH)})
    return known["table"]
