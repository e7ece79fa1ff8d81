"""Give the posts of any labelled table what measuring needs: their labels, their images and their groups."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from eanbs.bundle import Manifest
from eanbs.copies.stills import stills_of
from eanbs.curation.groups import group_posts
from eanbs.curation.ingest import event_name
from eanbs.curation.pictures import cluster_pictures, join_pictures_of_a_post, with_picture, words_by_still
from eanbs.curation.posts import STILLS
from eanbs.hashing import digest, post_key
from eanbs.post import StoredImage
from eanbs.preprocessing.image_bytes import read_file
from eanbs.preprocessing.images import decode, with_decoded
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.scoring.embedders import CopyEmbedder
from eanbs.sources.labels import label_meanings
from eanbs.sources.snapshot import Snapshot
from eanbs.sources.usable_images import usable_keys

_STRINGS: dict[str, pl.DataType] = dict.fromkeys(("id", "text", "event", "image", "words", "key"), pl.String())
_SCHEMA = _STRINGS | {"label": pl.Int8(), "stills": STILLS}


@dataclass(frozen=True)
class LabelledTable:
    posts: pl.DataFrame
    """It has a row for each row of the source, in order."""
    files: dict[str, StoredImage]

    @classmethod
    def read(cls, source: Snapshot, bundle: Path) -> "LabelledTable":
        """Read a source. Copies are found as in training, by the bundle's own copy encoder."""
        labels = label_meanings(source.survey.labels, source.reader.source)
        images = _Images(bundle)
        keys = usable_keys((row.images for row in source), images.add_file)
        rows = []
        for row in source:
            image = next(iter(keys[row.images]), None)
            stills = [still for key in keys[row.images] for still in images.stills[key]]
            rows.append(
                {
                    "id": row.id,
                    "text": row.text,
                    "label": labels[row.cells["label"]],
                    "event": event_name(row.cells.get("event", "")),
                    "image": image,
                    "stills": stills,
                    "words": stills[0]["words"] if stills else "",
                    "key": post_key(row.text, image),
                }
            )
        posts = pl.DataFrame(rows, _SCHEMA).with_row_index("row")
        posts = with_picture(posts, join_pictures_of_a_post(images.cluster(words_by_still(posts)), posts))
        groups, _ = group_posts(posts.sort("key"))
        return cls(posts.join(groups, on="row").sort("row"), images.files)

    def image(self, key: str) -> Image.Image:
        return decode(read_file(self.files[key]))


class _Images:
    def __init__(self, bundle: Path) -> None:
        self.files: dict[str, StoredImage] = {}
        """It holds the source's files, and the key frames of those that are videos."""
        self.stills: dict[str, list[dict[str, str]]] = {}
        self._embeddings: dict[str, NDArray[np.float32]] = {}
        manifest = Manifest.load(bundle)
        self._filter, self._word_reader = manifest.quality_filter, Preprocessor(bundle, manifest.inputs).word_reader
        self._embedder = CopyEmbedder(bundle)

    def add_file(self, file: StoredImage) -> str:
        content = read_file(file)
        if (key := digest(content)) not in self.stills:
            stills = stills_of(content, self._filter, self._word_reader)
            for still in stills:
                self._embeddings[still.key] = with_decoded(still.content, self._embedder.embed)
                self.files[still.key] = still.content
            self.files[key] = file
            self.stills[key] = [{"key": still.key, "words": still.words} for still in stills]
        return key

    def cluster(self, words: dict[str, str]) -> dict[str, str]:
        embeddings = np.array([self._embeddings[key] for key in words])
        return cluster_pictures(words, embeddings, lambda key: read_file(self.files[key]))
