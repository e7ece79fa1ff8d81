"""Detect leakage: near-duplicates of a bundle's training posts, which only its workspace or release holds."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from eanbs.bundle import Manifest
from eanbs.copies.labelled import FEED, LabelledIndex
from eanbs.copies.store import StillStore
from eanbs.cores import CORES
from eanbs.curation.parquet import read_parquet
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import COPY_ENCODER
from eanbs.jobs.output import first_hash
from eanbs.media.examiner import Examiner
from eanbs.media.stills import Still
from eanbs.post import UnusableImage
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.storage.cache import DiskCache
from eanbs.workspace import Workspace


def copies_of_training_posts(
    bundle: Path, posts: pl.DataFrame, stills: StillStore, embedded_by: str, read_still: Callable[[str], bytes]
) -> pl.Series | None:
    """Flag near-duplicates of a bundle's training or validation posts. Returns None if those are not stored with it.

    The posts' `stills` are embedded again only if the bundle's copy encoder has another revision than `embedded_by`.
    """
    manifest = Manifest.load(bundle)
    workspace = Workspace(bundle.parent)
    places = {bundle.parent / "splits.parquet": bundle.parent / "labelled", workspace.splits: workspace.labelled}
    splits = next((path for path in places if path.exists() and first_hash(path) == manifest.data_revision), None)
    if not splits or not places[splits].exists():
        return None
    keys = read_parquet(splits).filter(pl.col("split") != "test")["key"]
    indexes = [LabelledIndex(places[splits], keys.to_arrow())]
    indexes += [LabelledIndex(places[splits] / FEED)] if (places[splits] / FEED).exists() else []
    is_same_encoder = manifest.copy_encoder.revision == embedded_by
    still_of = stills.with_key if is_same_encoder else _embedder(EncoderFolder(bundle, manifest), read_still)

    def is_copy(post: dict[str, Any]) -> bool:
        return any(index.has_copy(post, still_of) for index in indexes)

    with ThreadPoolExecutor(CORES) as pool:
        return pl.Series(pool.map(is_copy, posts.iter_rows(named=True)), dtype=pl.Boolean)


def _embedder(bundle: EncoderFolder, read_still: Callable[[str], bytes]) -> Callable[[str], Still | None]:
    examiner = Examiner(DiskCache(), QualityFilter(min_side=1), None, bundle.encoder(COPY_ENCODER.name))

    def embedded(key: str) -> Still | None:
        try:
            return examiner.examine(read_still(key)).stills[0]
        except UnusableImage:  # A video's later frames have not been checked, and this one is blank.
            return None

    return embedded
