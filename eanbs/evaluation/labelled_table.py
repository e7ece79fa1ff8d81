"""Prepare any labelled table for evaluation: its posts' labels, images and near-duplicate groups."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from PIL import Image

from eanbs.bundle import Manifest
from eanbs.copies.store import StillStore
from eanbs.curation.groups import find_pictures, group_posts, with_picture
from eanbs.curation.ingest import event_name
from eanbs.curation.posts import STILLS
from eanbs.encoders.folder import EncoderFolder
from eanbs.media.examiner import Examiner, usable_keys
from eanbs.post import StoredImage
from eanbs.preprocessing.images.decoding import decode
from eanbs.preprocessing.images.image_bytes import read_file
from eanbs.sources.roles.labels import label_meanings
from eanbs.sources.snapshot import Snapshot
from eanbs.storage.cache import DiskCache
from eanbs.storage.hashing import post_key

_STRINGS: dict[str, pl.DataType] = dict.fromkeys(("id", "text", "event", "image", "words", "key"), pl.String())
_SCHEMA = _STRINGS | {"label": pl.Int8(), "stills": STILLS}


@dataclass(frozen=True)
class LabelledTable:
    posts: pl.DataFrame
    """One row for each row of the source, in order."""
    files: dict[str, StoredImage]
    stills: StillStore

    @classmethod
    def read(cls, source: Snapshot, bundle: Path) -> "LabelledTable":
        """Read a source, and group near-duplicates with the bundle's own copy encoder and OCR."""
        labels = label_meanings(source.survey.labels, source.reader.source)
        examiner = Examiner.of(
            EncoderFolder(bundle, Manifest.load(bundle)), DiskCache(), takes_stills=bool(source.survey.naming_images)
        )
        store, files, stills_of = StillStore.create(), {}, {}

        def add_file(file: StoredImage) -> str:
            examined = examiner.examine(file)
            store.add(examined.stills)
            files[examined.key] = file
            stills_of[examined.key] = [{"key": still.key, "words": still.words} for still in examined.stills]
            return examined.key

        keys = usable_keys((row.images for row in source), add_file)
        rows = []
        for row in source:
            image = next(iter(keys[row.images]), None)
            stills = [still for key in keys[row.images] for still in stills_of[key]]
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
        posts = with_picture(posts, find_pictures(posts, store, lambda key: read_file(files[key])))
        groups, _ = group_posts(posts.sort("key"))
        return cls(posts.join(groups, on="row").sort("row"), files, store)

    def still(self, key: str) -> bytes:
        return read_file(self.files[key]) if key in self.files else self.stills.with_key(key).jpeg

    def image(self, key: str) -> Image.Image:
        return decode(read_file(self.files[key]))
