"""Posts with their stored features, read from disk a batch at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from eanbs.curation.parquet import read_parquet
from eanbs.curation.posts import load_posts_and_feed
from eanbs.model.features import Feature, Inputs, vector_features
from eanbs.post import MODALITIES, Case, Modality
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.training.description import FeatureDescription
from eanbs.workspace import Workspace


def row_column(modality: Modality) -> str:
    """Return the name of the column that indexes this modality's stored features. Row 0 means missing."""
    return f"{modality}_row"


def has(case: Case) -> pl.Expr:
    """Select the posts that have the modality, or both modalities, that a case names."""
    return pl.all_horizontal(pl.col(row_column(modality)) > 0 for modality in MODALITIES if case in (modality, "both"))


@dataclass(frozen=True)
class Dataset:
    posts: pl.DataFrame
    features: dict[Feature, NDArray[np.float16]]
    """Each array has a row for each distinct text or image, and stays on disk."""
    preprocessor: Preprocessor
    folder: Path

    @classmethod
    def open(cls, workspace: Workspace, with_feed: bool = False) -> "Dataset":
        folder = workspace.features
        description = FeatureDescription.load(folder)
        posts = load_posts_and_feed(workspace).filter(with_feed | ~pl.col("is_feed"))
        posts = posts.join(read_parquet(folder / "index.parquet"), on="key", maintain_order="left")
        features = {
            feature: np.load(folder / f"{feature.name}.npy", mmap_mode="r", allow_pickle=False)
            for feature in description.features
        }
        return cls(posts, features, Preprocessor(folder, description.format), folder)

    def stored(self, name: str) -> NDArray[np.float16]:
        return next(array for feature, array in self.features.items() if feature.name == name)

    def with_features(self, names: Collection[str]) -> "Dataset":
        """Keep only the named features, so that a batch reads less from disk."""
        return replace(self, features={each: array for each, array in self.features.items() if each.name in names})

    def without_regions(self) -> "Dataset":
        """Leave the regions out, unless they are all that the image encoder gives."""
        return self.with_features([feature.name for feature in vector_features(list(self.features))])

    def __len__(self) -> int:
        return len(self.posts)

    def where(self, condition: pl.Expr) -> "Dataset":
        return replace(self, posts=self.posts.filter(condition))

    def head(self, count: int) -> "Dataset":
        """Take the first posts, which are a random sample, since they are sorted by a hash."""
        return replace(self, posts=self.posts.head(count))

    def labelled(self) -> "Dataset":
        return self.where(~pl.col("is_feed"))

    def in_split(self, split: str) -> "Dataset":
        return self.where(pl.col("split") == split)

    def only(self, case: Case) -> "Dataset":
        """Select the posts that have what `case` names, with any other modality hidden."""
        return self.where(has(case)).masked_to(case)

    def masked_to(self, case: Case) -> "Dataset":
        if case == "text":
            return replace(self, posts=self.posts.with_columns(image_row=0))
        if case == "image":
            return replace(self, posts=self.posts.with_columns(text_row=0, cleaned=pl.lit("")))
        return self

    @property
    def labels(self) -> NDArray[np.int8]:
        return self.posts["label"].to_numpy()

    def inputs(self, rows: NDArray[np.integer], device: torch.device) -> Inputs:
        posts = self.posts.select("cleaned", "text_row", "image_row")[rows]
        arrays = self.preprocessor.head_inputs(posts["cleaned"].to_list(), (posts["image_row"] > 0).to_list())
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        for feature, stored in self.features.items():
            values = torch.from_numpy(stored[posts[row_column(feature.modality)].to_numpy()]).to(device)
            # Regions are large, so they stay in fp16, and the network upcasts only those that it reads.
            tensors[feature.name] = values if feature.name == "regions" else values.float()
        return tensors

    def batches(self, device: torch.device) -> Iterator[Inputs]:
        for start in range(0, len(self), 64):
            yield self.inputs(np.arange(start, min(start + 64, len(self))), device)
