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
from eanbs.workspace import Workspace

WORD_WIDTH = 128
FEATURE_ROWS = {"text_vector": "text_row", "regions": "image_row"}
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
    content = content.select("key", "text", "image", "picture", "wording")
    return pl.scan_parquet(workspace.splits).join(content, on="key").sort("key").collect()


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
        features = {name: np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False) for name in FEATURE_ROWS}
        return cls(posts, features, Preprocessor(folder, Description.load(folder).format), folder)

    def __len__(self) -> int:
        return len(self.posts)

    def where(self, condition: pl.Expr) -> "Dataset":
        return replace(self, posts=self.posts.filter(condition))

    def side(self, split: str) -> "Dataset":
        return self.where(pl.col("split") == split)

    @property
    def labels(self) -> NDArray[np.int8]:
        return self.posts["label"].to_numpy()

    def inputs(self, rows: NDArray[np.integer], device: torch.device) -> Inputs:
        posts = self.posts.select("cleaned", "text_row", "image_row")[rows]
        arrays = self.preprocessor.text_inputs(posts["cleaned"].to_list())
        arrays["image_mask"] = (posts["image_row"].to_numpy() > 0).astype(np.int64)
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        for name, stored in self.features.items():
            tensors[name] = torch.from_numpy(stored[posts[FEATURE_ROWS[name]].to_numpy()]).to(device).float()
        return tensors

    def batches(self, device: torch.device) -> Iterator[Inputs]:
        for start in range(0, len(self), 64):
            yield self.inputs(np.arange(start, min(start + 64, len(self))), device)
