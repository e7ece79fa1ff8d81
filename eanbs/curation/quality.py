"""The stage `quality`: give each post its first usable image, that image's OCR text, and all its stills."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
from tqdm import tqdm

from eanbs.config import Params, Quality
from eanbs.copies.store import StillStore
from eanbs.cores import CORES
from eanbs.curation.ledger import IS_FEED, KEPT, count_values, drop, tally
from eanbs.curation.parquet import read_parquet
from eanbs.curation.posts import STILLS
from eanbs.curation.shards import Shards, ShardWriter
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.pretrained import find_copy_encoder
from eanbs.errors import EanbsError, Option
from eanbs.media.examiner import Examination, Examiner
from eanbs.post import ImageProblem, UnusableImage, batched, first_usable
from eanbs.preprocessing.images.formats import NEEDS_MEDIA_EXTRA
from eanbs.preprocessing.images.quality import QualityFilter
from eanbs.preprocessing.text.cleaning import clean
from eanbs.storage.cache import DiskCache
from eanbs.storage.files import scratch_folder
from eanbs.workspace import Summary, Workspace
from eanbs_export.encoders.storing import store_encoders

log = logging.getLogger(__name__)

StillsByFile = dict[str, list[dict[str, str]] | ImageProblem]
"""For each file's key, the `key` and the `words` of each of its stills, or else the file's problem."""

_SCHEMA = {"image": pl.String(), "image_problem": pl.String(), "words": pl.String(), "stills": STILLS}


def run(workspace: Workspace, params: Params) -> Summary:
    copy_encoder = find_copy_encoder(params, workspace.root)
    filter = quality_filter(params.quality, workspace.root)
    with scratch_folder(workspace.scratch) as folder:
        # OCR text affects the groups, and so the split. It runs in full precision, which is stable across upgrades.
        reads_words, rules = params.quality.read_words, params.quality.rules
        contents = store_encoders(folder, [copy_encoder], "light", filter, reads_words, rules, precisions=())
        stills_by_file = _examine_files(
            Examiner.of(EncoderFolder(folder, contents), DiskCache(), takes_stills=True), workspace
        )
    rows = read_parquet(workspace.rows)
    rows = rows.hstack(pl.concat(_choose_images(part, stills_by_file) for part in rows.iter_slices()))
    has_text = pl.Series([bool(clean(text)) for text in rows["text"]], dtype=pl.Boolean)
    rows = drop(rows, pl.col("image").is_null() & ~pl.lit(has_text), "no_content")
    if params.quality.require_image:
        rows = drop(rows, pl.col("image_problem").is_not_null(), "bad_image")
        rows = drop(rows, pl.col("image").is_null(), "no_image")
    if rows.filter(KEPT).is_empty():
        raise EanbsError(
            "No post has a usable image. Check ", Option("images"), ", or set quality.require_image to false."
        )
    if ImageProblem.UNSUPPORTED in stills_by_file.values():
        log.warning("Some images are not used. %s", NEEDS_MEDIA_EXTRA)
    rows.write_parquet(workspace.screened)
    return {
        **tally(rows),
        "unusable_images": count_values(rows.filter(~IS_FEED)["image_problem"]),
        "with_words": sum(bool(found[0]["words"]) for found in stills_by_file.values() if isinstance(found, list)),
        "copy_encoder": copy_encoder.weights.revision,
    }


def quality_filter(settings: Quality, base: Path) -> QualityFilter:
    return QualityFilter.from_files(settings.min_side, [base / name for name in settings.placeholders])


def _examine_files(examiner: Examiner, workspace: Workspace) -> StillsByFile:
    """Decode and check each file in the shards, and store the stills of the usable ones."""
    shards = Shards(workspace.images)
    stills = StillStore.create(workspace.stills)

    def examine(key: str) -> Examination | ImageProblem:
        try:
            return examiner.examine(shards.content(key))
        except UnusableImage as error:
            return error.problem

    stills_by_file: StillsByFile = {}
    with closing(stills.db), stills.db, ShardWriter(workspace.frames) as frames, ThreadPoolExecutor(CORES) as pool:
        for keys in batched(tqdm(list(shards), desc="Looking at pictures", mininterval=2), 32 * CORES):
            for key, result in zip(keys, pool.map(examine, keys), strict=True):
                if isinstance(result, ImageProblem):
                    stills_by_file[key] = result
                    continue
                stills_by_file[key] = [{"key": still.key, "words": still.words} for still in result.stills]
                stills.add(result.stills)
                for frame in (still for still in result.stills if still.is_frame):
                    frames.add(frame.jpeg)
    return stills_by_file


def _choose_images(rows: pl.DataFrame, stills_by_file: StillsByFile) -> pl.DataFrame:
    """Make the columns of `_SCHEMA`. A post has an `image` or an `image_problem`, or neither."""

    def key_or_problem(image: dict[str, str]) -> str | ImageProblem:
        found = ImageProblem(image["problem"]) if image["problem"] else stills_by_file[image["key"]]
        return found if isinstance(found, ImageProblem) else image["key"]

    results = []
    for named in rows["named_images"].to_list():
        chosen = first_usable(map(key_or_problem, named), open_image=str)
        stills = [
            still for image in named if isinstance(found := stills_by_file.get(image["key"]), list) for still in found
        ]
        results.append(
            {
                "image": chosen if isinstance(chosen, str) else None,
                "image_problem": chosen.value if isinstance(chosen, ImageProblem) else None,
                "words": stills[0]["words"] if stills else "",
                "stills": stills,
            }
        )
    return pl.DataFrame(results, _SCHEMA)
