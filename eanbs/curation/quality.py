"""The stage `quality`: give each post its first usable image."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
from tqdm import tqdm

from eanbs.config import Params, Quality
from eanbs.curation.ledger import KEPT, count_values, drop, tally
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError
from eanbs.post import ImageProblem, UnusableImage, first_usable
from eanbs.preprocessing.formats import NEEDS_MEDIA_EXTRA
from eanbs.preprocessing.images import CORES, with_decoded
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.text import clean
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)


def run(workspace: Workspace, params: Params) -> Summary:
    problems = _check_images(Shards(workspace.images), quality_filter(params.quality, workspace.root))
    rows = pl.read_parquet(workspace.rows)
    rows = rows.hstack(_choose_images(rows, problems))
    has_text = pl.Series([bool(clean(text)) for text in rows["text"]], dtype=pl.Boolean)
    rows = drop(rows, pl.col("image").is_null() & ~pl.lit(has_text), "no_content")
    if params.quality.require_image:
        rows = drop(rows, pl.col("image_problem").is_not_null(), "bad_image")
        rows = drop(rows, pl.col("image").is_null(), "no_image")
    if rows.filter(KEPT).is_empty():
        raise EanbsError("No post has a usable image. Check --images, or set quality.require_image to false.")
    if ImageProblem.UNSUPPORTED in problems.values():
        log.warning("Some images are not used. %s", NEEDS_MEDIA_EXTRA)
    rows.write_parquet(workspace.screened)
    return {**tally(rows), "unusable_images": count_values(rows["image_problem"])}


def quality_filter(settings: Quality, base: Path) -> QualityFilter:
    return QualityFilter.from_files(settings.min_side, [base / name for name in settings.placeholders])


def _check_images(shards: Shards, filter: QualityFilter) -> dict[str, ImageProblem]:
    """Return the problem of each packed image that has one, by the image's key."""

    def problem_of(key: str) -> ImageProblem | None:
        try:
            with_decoded(shards.content(key), lambda image: filter.check(image).size)
        except UnusableImage as error:
            return error.problem
        return None

    keys = list(shards)
    with ThreadPoolExecutor(CORES) as pool:
        results = tqdm(pool.map(problem_of, keys), total=len(keys), desc="Checking images", mininterval=2)
        return {key: problem for key, problem in zip(keys, results, strict=True) if problem}


def _choose_images(rows: pl.DataFrame, problems: dict[str, ImageProblem]) -> pl.DataFrame:
    """Make the columns `image` and `image_problem`, of which a post has at most one."""

    def key_or_problem(image: dict[str, str]) -> str | ImageProblem:
        return ImageProblem(image["problem"]) if image["problem"] else problems.get(image["key"], image["key"])

    images, image_problems = [], []
    for part in rows.iter_slices():
        for named in part["named_images"].to_list():
            chosen = first_usable(map(key_or_problem, named), open_image=str)
            images.append(chosen if isinstance(chosen, str) else None)
            image_problems.append(chosen.value if isinstance(chosen, ImageProblem) else None)
    schema = {"image": pl.String, "image_problem": pl.String}
    return pl.DataFrame({"image": images, "image_problem": image_problems}, schema)
