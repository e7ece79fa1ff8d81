"""The stage `quality`: give each post its first usable image, the words in that, and all of its stills."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
from tqdm import tqdm

from eanbs.config import Params, Quality
from eanbs.curation.contents import pack_frames, read_words
from eanbs.curation.ledger import KEPT, count_values, drop, tally
from eanbs.curation.posts import STILLS
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError, Option
from eanbs.post import ImageProblem, UnusableImage, first_usable
from eanbs.preprocessing.formats import NEEDS_MEDIA_EXTRA
from eanbs.preprocessing.images import CORES, with_decoded
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.text import clean
from eanbs.workspace import Summary, Workspace

log = logging.getLogger(__name__)


def run(workspace: Workspace, params: Params) -> Summary:
    shards = Shards(workspace.images)
    problems = _check_images(shards, quality_filter(params.quality, workspace.root))
    usable = [key for key in shards if key not in problems]
    words = read_words(usable, shards) if params.quality.read_words else {}
    frames = pack_frames(usable, shards, workspace.frames)
    rows = pl.read_parquet(workspace.rows)
    rows = rows.hstack(_choose_images(rows, problems))
    rows = rows.with_columns(
        words=pl.col("image").replace_strict(words, default="", return_dtype=pl.String).fill_null(""),
        stills=_list_stills(rows, problems, words, frames),
    )
    has_text = pl.Series([bool(clean(text)) for text in rows["text"]], dtype=pl.Boolean)
    rows = drop(rows, pl.col("image").is_null() & ~pl.lit(has_text), "no_content")
    if params.quality.require_image:
        rows = drop(rows, pl.col("image_problem").is_not_null(), "bad_image")
        rows = drop(rows, pl.col("image").is_null(), "no_image")
    if rows.filter(KEPT).is_empty():
        raise EanbsError(
            "No post has a usable image. Check ", Option("images"), ", or set quality.require_image to false."
        )
    if ImageProblem.UNSUPPORTED in problems.values():
        log.warning("Some images are not used. %s", NEEDS_MEDIA_EXTRA)
    rows.write_parquet(workspace.screened)
    return {**tally(rows), "unusable_images": count_values(rows["image_problem"]), "with_words": len(words)}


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


def _list_stills(
    rows: pl.DataFrame, problems: dict[str, ImageProblem], words: dict[str, str], frames: dict[str, list[str]]
) -> pl.Series:
    """List each post's usable images, with a video's key frames in its place."""

    def stills_of(key: str) -> list[dict[str, str]]:
        first, *others = frames.get(key, [key])
        return [{"key": first, "words": words.get(key, "")}, *({"key": each, "words": ""} for each in others)]

    parts = []
    for part in rows.iter_slices():
        files = ([each["key"] for each in named if each["key"]] for named in part["named_images"].to_list())
        stills = [[still for key in keys if key not in problems for still in stills_of(key)] for keys in files]
        parts.append(pl.Series(stills, dtype=STILLS))
    return pl.concat(parts)
