"""Give each post its first usable image."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl
from tqdm import tqdm

from eanbs.config import Params
from eanbs.curation.ledger import KEPT, count_values, drop, tally
from eanbs.data.shards import Shards
from eanbs.errors import EanbsError
from eanbs.preprocessing.images import DECODERS, Screen, UnusableImage
from eanbs.preprocessing.text import clean
from eanbs.workspace import Summary, Workspace


def run(workspace: Workspace, params: Params) -> Summary:
    screen = Screen.from_files(params.quality.min_side, [workspace.root / name for name in params.quality.placeholders])
    shards = Shards(workspace.images)

    def fault(key: str) -> str | None:
        try:
            screen.check(shards.image(key))
        except UnusableImage as error:
            return str(error)
        return None

    keys = list(shards)
    with ThreadPoolExecutor(DECODERS) as pool:
        found = tqdm(pool.map(fault, keys), total=len(keys), desc="Checking images", mininterval=2)
        faults = dict(zip(keys, found, strict=True))

    rows = pl.read_parquet(workspace.rows)
    usable = pl.Series([key for key in keys if not faults[key]], dtype=pl.String).implode()
    # A candidate that names no packed image is already a reason code.
    first_fault = pl.col("candidates").list.first().replace({key: each for key, each in faults.items() if each})
    rows = rows.with_columns(
        image=pl.col("candidates").list.filter(pl.element().is_in(usable)).list.first(),
        has_text=pl.Series([bool(clean(text)) for text in rows["text"]], dtype=pl.Boolean),
    ).with_columns(image_problem=pl.when(pl.col("image").is_null()).then(first_fault))
    rows = drop(rows, pl.col("image").is_null() & ~pl.col("has_text"), "no_content")
    if params.quality.require_image:
        rows = drop(rows, pl.col("image_problem").is_not_null(), "bad_image")
        rows = drop(rows, pl.col("image").is_null(), "no_image")
    if rows.filter(KEPT).is_empty():
        raise EanbsError("No post has a usable image. Check --images, or set quality.require_image to false.")
    rows.drop("has_text").write_parquet(workspace.screened)
    return {**tally(rows), "unusable_images": count_values(rows["image_problem"])}
