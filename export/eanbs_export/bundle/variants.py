"""Validate each precision other than the one used in training, by how it changes the scores of held-out posts.

The full model may have trained on every post outside the test split, so the first fold's model stands in for it.
All of this runs on the CPU, so that an export never depends on a GPU's driver.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from eanbs.curation.shards import Shards
from eanbs.encoders.contents import Variant
from eanbs.encoders.encoder import runners_for
from eanbs.encoders.folder import EncoderFolder, FailedProbes
from eanbs.metrics.classification import measure, paired_differences
from eanbs.model.predictor import Predictor
from eanbs.post import MODALITIES
from eanbs.runtime import Arrays, Precision, remove_graphs
from eanbs.storage.cache import DiskCache
from eanbs.training.dataset import Dataset, has, row_column
from eanbs.training.description import FeatureDescription
from eanbs.training.encoding import encode_all
from eanbs.training.loop import predict
from eanbs.training.record import FIRST_FOLD, out_of_fold_posts
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

MAX_MEAN_DIFFERENCE = 0.05
MAX_MEAN_SHIFT = 0.02
MAX_AUC_LOSS = 0.005
VALIDATION_POSTS: dict[Precision, int] = {"int8": 192, "fp32": 48}


def validate_precisions(bundle: EncoderFolder, dataset: Dataset, workspace: Workspace) -> dict[Precision, Variant]:
    """Validate each precision. An encoder that fails by itself falls back to fp32, and the others keep theirs."""
    predictor = Predictor.load(workspace.model / FIRST_FOLD)
    shards = Shards(workspace.images)
    keys = out_of_fold_posts(workspace.model).filter(fold=0)["key"]
    unseen = dataset.posts.filter(pl.col("key").is_in(keys.implode()))
    unseen = unseen.sort(has("both"), descending=True, maintain_order=True)
    if not predictor.config.image_beside_text:
        unseen = _half_without_text(unseen)
    in_training, variants = FeatureDescription.load(workspace.features).precision, {}
    for precision, count in VALIDATION_POSTS.items():
        variant = bundle.contents.variant(precision)
        posts = replace(dataset, posts=unseen.head(count))
        if variant.shipped and precision != in_training and len(posts):
            log.debug("Checking %s on the CPU, on %d held-out posts", precision, len(posts))
            validated = _PrecisionCheck(bundle, predictor, posts, shards).validate(precision)
            variant = validated.model_copy(update={"probe_errors": variant.probe_errors})
        variants[precision] = variant
    # A CPU runs an fp16 graph in fp32, so fp32's figures stand in for it. Overflow was ruled out at export.
    half = bundle.contents.variant("fp16")
    is_validated = half.shipped and in_training != "fp16"
    variants["fp16"] = variants["fp32"].model_copy(update={"probe_errors": half.probe_errors}) if is_validated else half
    return variants


def _half_without_text(posts: pl.DataFrame) -> pl.DataFrame:
    """Hide every second text, so that an image encoder which runs only for a picture alone is judged too."""
    is_hidden = has("both") & (pl.int_range(pl.len()) % 2 == 1)
    return posts.with_columns(
        text_row=pl.when(is_hidden).then(0).otherwise("text_row"),
        cleaned=pl.when(is_hidden).then(pl.lit("")).otherwise("cleaned"),
    )


@dataclass(frozen=True)
class _PrecisionCheck:
    bundle: EncoderFolder
    predictor: Predictor
    posts: Dataset
    shards: Shards

    def validate(self, precision: Precision) -> Variant:
        outputs = {name: self._encode(name, precision) for name in self.bundle.contents.encoders}
        if (whole := self._validate(outputs.values())).shipped or precision == "fp32":
            return whole
        refused = [name for name, own in outputs.items() if not self._validate([own]).shipped]
        if len(refused) in (0, len(outputs)):
            return whole
        for name in refused:
            log.warning("The %s encoder moves the scores too far at %s, and runs in full precision.", name, precision)
            outputs[name] = self._encode(name, "fp32")
            remove_graphs(self.bundle.path, precision, name)
        return self._validate(outputs.values())

    def _validate(self, outputs: Collection[Arrays | None]) -> Variant:
        """Validate the scores with these encoders' outputs swapped in, and the other features as in training."""
        if None in outputs:
            return Variant(shipped=False, mean_difference=1)
        changed = _with_outputs(self.posts, {name: rows for each in outputs if each for name, rows in each.items()})
        return validate_variant(
            self.posts.labels, predict(self.predictor, self.posts), predict(self.predictor, changed)
        )

    def _encode(self, name: str, precision: Precision) -> Arrays | None:
        """Return an encoder's outputs with a row for each post, unless it fails its probes."""
        try:
            encoder = self.bundle.load([name], "cpu", precision, DiskCache())[name]
        except FailedProbes:  # The graph came from a cache that another kind of processor filled.
            return None
        column = "cleaned" if encoder.modality == "text" else "image"
        keys = self.posts.posts[column].fill_null("").to_list()
        with runners_for("cpu") as runners:
            rows = list(encode_all(encoder, keys, self.shards.content, runners))
        return {output: np.stack([row[output] for row in rows]) for output in rows[0]}


def validate_variant(labels: np.ndarray, expected: np.ndarray, p_fake: np.ndarray) -> Variant:
    """Accept a precision unless its mean absolute error is large, or its bias or AUC loss is large and significant."""
    if not np.isfinite(p_fake).all():
        return Variant(shipped=False, mean_difference=1)
    changes = p_fake - expected
    difference, shift = float(np.abs(changes).mean()), float(changes.mean())
    is_biased = abs(shift) - 2 * changes.std() / len(changes) ** 0.5 > MAX_MEAN_SHIFT
    loss = (measure(labels, expected).auc or 0) - (measure(labels, p_fake).auc or 0)
    ranks_worse = (
        loss > MAX_AUC_LOSS and paired_differences(labels, expected, p_fake, np.arange(len(labels)))["auc"].low > 0
    )
    shipped = difference <= MAX_MEAN_DIFFERENCE and not is_biased and not ranks_worse
    return Variant(shipped=shipped, mean_difference=difference, mean_shift=shift, auc_loss=loss)


def _with_outputs(posts: Dataset, outputs: Arrays) -> Dataset:
    """Replace the posts' features with those in `outputs`, which have a row for each post."""
    features = {}
    for feature, stored in posts.features.items():
        in_training = stored[posts.posts[row_column(feature.modality)].to_numpy()]
        features[feature] = np.concatenate([stored[:1], outputs.get(feature.name, in_training)])
    own_row = pl.int_range(1, pl.len() + 1)
    rows = {row_column(modality): pl.when(has(modality)).then(own_row).otherwise(0) for modality in MODALITIES}
    return replace(posts, posts=posts.posts.with_columns(**rows), features=features)
