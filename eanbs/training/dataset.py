"""Posts with their stored features, read from disk a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import BaseModel

from eanbs.bundle import Origin
from eanbs.model.network import Inputs
from eanbs.preprocessing.inputs import InputFormat, Preprocessor
from eanbs.verdicts import Case
from eanbs.workspace import Workspace

WORD_WIDTH = 128
LINEAR_SAMPLE = 100_000
"""The most posts that a linear model is fitted on, since it needs them in memory. Keys are hashes: any run is fair."""
FEATURE_ROWS = {
    "text_vector": "text_row",
    "caption_embedding": "text_row",
    "regions": "image_row",
    "image_embedding": "image_row",
}
"""Each stored feature, and the column that says which of its rows is a post's. Row 0 means none."""


class Description(BaseModel):
    """How the stored features were made."""

    format: InputFormat
    encoders: dict[str, Origin]

    @classmethod
    def load(cls, folder: Path) -> "Description":
        return cls.model_validate_json((folder / "description.json").read_bytes())

    def save(self, folder: Path) -> None:
        (folder / "description.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")


def load_posts(workspace: Workspace) -> pl.DataFrame:
    """The split's posts with their content, in the order of their keys, so that the sources' order changes nothing."""
    content = pl.scan_parquet(workspace.grouped).filter(pl.col("reason").is_null())
    content = content.select("key", "text", "image", "picture", "wording", "created_at")
    return pl.scan_parquet(workspace.splits).join(content, on="key").sort("key").collect()


def has(case: Case) -> pl.Expr:
    return pl.all_horizontal(pl.col(f"{name}_row") > 0 for name in ("text", "image") if case in (name, "both"))


@dataclass(frozen=True)
class Dataset:
    posts: pl.DataFrame
    features: dict[str, NDArray[np.float16]]
    preprocessor: Preprocessor
    folder: Path

    @classmethod
    def open(cls, workspace: Workspace) -> "Dataset":
        folder = workspace.features
        posts = load_posts(workspace).join(pl.read_parquet(folder / "index.parquet"), on="key", maintain_order="left")
        files = {name: folder / f"{name}.npy" for name in FEATURE_ROWS}
        features = {
            name: np.load(file, mmap_mode="r", allow_pickle=False) for name, file in files.items() if file.exists()
        }
        return cls(posts, features, Preprocessor(folder, Description.load(folder).format), folder)

    def __len__(self) -> int:
        return len(self.posts)

    def where(self, condition: pl.Expr) -> "Dataset":
        return replace(self, posts=self.posts.filter(condition))

    def side(self, split: str) -> "Dataset":
        return self.where(pl.col("split") == split)

    def only(self, case: Case) -> "Dataset":
        """The posts that have what `case` names, with any other modality hidden."""
        return self.where(has(case)).hiding_all_but(case)

    def hiding_all_but(self, case: Case) -> "Dataset":
        if case == "text":
            return replace(self, posts=self.posts.with_columns(image_row=0))
        if case == "image":
            return replace(self, posts=self.posts.with_columns(text_row=0, cleaned=pl.lit("")))
        return self

    @property
    def labels(self) -> NDArray[np.int8]:
        return self.posts["label"].to_numpy()

    def inputs(self, rows: NDArray[np.integer], device: torch.device, ngrams: bool = False) -> Inputs:
        posts = self.posts.select("cleaned", "text_row", "image_row")[rows]
        names = ["input_ids", "ngram_ids"] if ngrams else ["input_ids"]
        arrays = self.preprocessor.inputs_for(names, posts["cleaned"].to_list())
        arrays["image_mask"] = (posts["image_row"].to_numpy() > 0).astype(np.int64)
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        for name, stored in self.features.items():
            tensors[name] = torch.from_numpy(stored[posts[FEATURE_ROWS[name]].to_numpy()]).to(device)
        # Regions are large, so the network widens only those that it reads.
        return tensors | {name: tensors[name].float() for name in self.features if name != "regions"}

    def batches(self, device: torch.device, ngrams: bool = True) -> Iterator[Inputs]:
        for start in range(0, len(self), 64):
            yield self.inputs(np.arange(start, min(start + 64, len(self))), device, ngrams)
