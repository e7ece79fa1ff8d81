"""Give the posts of any labelled table what measuring needs: their labels, their images and their groups."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from eanbs.bundle import Manifest
from eanbs.curation.groups import cluster_pictures, group_posts
from eanbs.curation.ingest import event_name
from eanbs.curation.repeats import post_key
from eanbs.hashing import digest
from eanbs.post import StoredImage
from eanbs.preprocessing.image_bytes import read_file
from eanbs.preprocessing.images import decode, with_decoded
from eanbs.scoring.copy_embedder import CopyEmbedder
from eanbs.sources.labels import label_meanings
from eanbs.sources.snapshot import Snapshot
from eanbs.sources.usable_images import usable_keys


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
        image_keys = usable_keys((row.images for row in source), images.add_file)
        picture_of = images.pictures()
        rows = [
            (
                row.id,
                row.text,
                labels[row.cells["label"]],
                event_name(row.cells.get("event", "")),
                image_keys[row.images],
            )
            for row in source
        ]
        schema = {"id": pl.String, "text": pl.String, "label": pl.Int8, "event": pl.String, "image": pl.String}
        posts = pl.DataFrame(rows, schema, orient="row").with_row_index("row")
        posts = posts.with_columns(
            key=pl.Series([post_key(text, image) for text, image in posts.select("text", "image").iter_rows()]),
            picture=pl.col("image").replace_strict(picture_of, default=None, return_dtype=pl.String),
        )
        groups, _ = group_posts(posts.sort("key"))
        return cls(posts.join(groups, on="row").sort("row"), images.files)

    def image(self, key: str) -> Image.Image:
        return decode(read_file(self.files[key]))


class _Images:
    def __init__(self, bundle: Path) -> None:
        self.files: dict[str, StoredImage] = {}
        self._embeddings: dict[str, NDArray[np.float32]] = {}
        self._filter = Manifest.load(bundle).quality_filter
        self._embedder = CopyEmbedder(bundle)

    def add_file(self, file: StoredImage) -> str:
        content = read_file(file)
        if (key := digest(content)) not in self.files:
            self._embeddings[key] = with_decoded(content, lambda image: self._embedder.embed(self._filter.check(image)))
            self.files[key] = file
        return key

    def pictures(self) -> dict[str, str]:
        """Map each image's key to the key that names it and all its copies."""
        keys = sorted(self.files)
        embeddings = np.array([self._embeddings[key] for key in keys])
        clusters = cluster_pictures(embeddings, lambda row: read_file(self.files[keys[row]]))
        return {key: keys[lowest] for key, lowest in zip(keys, clusters, strict=True)}
