"""Judge the int8 and fp16 encoders by how far they move the scores of posts that a model has not learnt from.

The whole model may have learnt from every post outside the test split, so its first fold stands in for it.
All of this runs on the CPU, so that an export never depends on a GPU's driver.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from eanbs.bundle import Precision, Variant
from eanbs.curation.shards import Shards
from eanbs.encoders.cache import FeatureCache, Features
from eanbs.evaluation.measures import measure
from eanbs.hashing import digest
from eanbs.model.predictor import Predictor
from eanbs.post import MODALITIES
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.inputs import Arrays
from eanbs.preprocessing.tokens import TokenFormat
from eanbs.scoring.runtime import relative_errors
from eanbs.training.dataset import Dataset, has, row_column
from eanbs.training.loop import predict
from eanbs.training.record import FIRST_FOLD, TrainingRecord
from eanbs.workspace import Workspace
from eanbs_export.encoders import ExportedEncoder

log = logging.getLogger(__name__)

MAX_MEAN_DIFFERENCE = 0.02
MAX_AUC_LOSS = 0.005
JUDGED_POSTS: dict[Precision, int] = {"int8": 192, "fp16": 24}
"""fp16 gets few, since a CPU runs it slowly, and its faults are overflows that any post shows."""


def judge_variants(
    encoders: Sequence[ExportedEncoder], dataset: Dataset, workspace: Workspace
) -> dict[Precision, Variant]:
    predictor, shards = Predictor.load(workspace.model / FIRST_FOLD), Shards(workspace.images)
    keys = TrainingRecord.load(workspace.model).held_out.filter(fold=0)["key"]
    unseen = dataset.posts.filter(pl.col("key").is_in(keys.implode()))
    unseen = unseen.sort(has("both"), descending=True, maintain_order=True)
    variants = {}
    for precision, count in JUDGED_POSTS.items():
        posts = replace(dataset, posts=unseen.head(count))
        log.info("Checking %s on the CPU, on %d held-out posts", precision, len(posts))
        if not len(posts):
            variants[precision] = _REFUSED
            continue
        outputs: Arrays = {}
        probe_errors: dict[str, float] = {}
        for exported in encoders:
            own_outputs, own_errors = _run_variant(exported, precision, posts, shards)
            outputs |= own_outputs
            probe_errors |= own_errors
        p_fake = predict(predictor, _with_outputs(posts, outputs))
        variants[precision] = judge(posts.labels, predict(predictor, posts), p_fake, probe_errors)
    return variants


_REFUSED = Variant(shipped=False, mean_difference=1, auc_loss=1, probe_errors={})


def judge(labels: np.ndarray, expected: np.ndarray, p_fake: np.ndarray, probe_errors: dict[str, float]) -> Variant:
    if not np.isfinite([*p_fake, *probe_errors.values()]).all():
        return _REFUSED
    difference = float(np.abs(p_fake - expected).mean())
    loss = (measure(labels, expected).auc or 0) - (measure(labels, p_fake).auc or 0)
    # Among few posts, a near tie or two that turn round are already a large loss.
    two_pairs = 2.5 / max(1, np.sum(labels == 0) * np.sum(labels == 1))
    shipped = bool(difference <= MAX_MEAN_DIFFERENCE and loss <= max(MAX_AUC_LOSS, two_pairs))
    return Variant(shipped=shipped, mean_difference=difference, auc_loss=loss, probe_errors=probe_errors)


def _run_variant(
    exported: ExportedEncoder, precision: Precision, posts: Dataset, shards: Shards
) -> tuple[Arrays, dict[str, float]]:
    """Return a variant's outputs for each post, and its errors on the probes. The outputs are cached."""
    graph, format, probes = exported.graph(precision), exported.encoder.row.preprocessing, exported.probes()
    contents = posts.posts["cleaned" if format.modality == "text" else "image"].fill_null("")
    by_key = {digest(content.encode()): content for content in contents}

    def encode(key: str) -> Features:
        if isinstance(format, TokenFormat):
            return graph.run(posts.preprocessor.token_inputs(format, [by_key[key]]))
        return graph.run(
            format.inputs([posts.preprocessor.decode(shards.content(by_key[key])) if by_key[key] else None])
        )

    with FeatureCache(f"{exported.folder.name} {precision}") as cache, ThreadPoolExecutor(CORES) as pool:
        missing = cache.missing(list(by_key))
        for key, result in zip(missing, pool.map(encode, missing), strict=True):
            cache.write([key], result)
        rows = [cache.read(digest(content.encode())) for content in contents]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}, relative_errors(graph.run(probes), probes)


def _with_outputs(posts: Dataset, outputs: dict[str, NDArray[np.float16]]) -> Dataset:
    """Give the posts other features, which come with a row for each post."""
    own_row = pl.int_range(1, pl.len() + 1)
    rows = {row_column(modality): pl.when(has(modality)).then(own_row).otherwise(0) for modality in MODALITIES}
    features = {each: np.concatenate([stored[:1], outputs[each.name]]) for each, stored in posts.features.items()}
    return replace(posts, posts=posts.posts.with_columns(**rows), features=features)
