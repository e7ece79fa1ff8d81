"""Write the int8 and fp16 encoders, and keep only a variant whose scores stay close to full precision."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from eanbs.bundle import Manifest, Precision, Variant, graph_path
from eanbs.curation.shards import Shards
from eanbs.evaluation.measures import measure
from eanbs.model.predictor import Predictor
from eanbs.scoring.engine import Engine
from eanbs.scoring.runtime import gpu_present
from eanbs.training.dataset import Dataset, has
from eanbs.training.loop import predict
from eanbs_export.fp16 import write_fp16
from eanbs_export.int8 import write_int8
from eanbs_export.parity import model_inputs, raw_posts

log = logging.getLogger(__name__)

MAX_MEAN_DIFFERENCE = 0.02
MAX_AUC_LOSS = 0.005
VALIDATION_POSTS = 256
_CALIBRATION_POSTS = 24


def write_variants(
    bundle: Path, manifest: Manifest, dataset: Dataset, shards: Shards, predictor: Predictor
) -> dict[Precision, Variant]:
    training = dataset.side("train").posts
    training = training.sort(has("both"), has("image"), descending=True, maintain_order=True).head(_CALIBRATION_POSTS)
    samples = [model_inputs(post, shards, dataset.preprocessor) for post in training.iter_slices(1)]
    for name in manifest.encoders:
        write_int8(graph_path(bundle, name), graph_path(bundle, name, "int8"), samples)
        write_fp16(graph_path(bundle, name), graph_path(bundle, name, "fp16"))

    validation = dataset.side("val").where(has("text") | has("image"))
    validation = replace(
        validation,
        posts=validation.posts.sort(has("both"), descending=True, maintain_order=True).head(VALIDATION_POSTS),
    )
    expected = predict(predictor, validation)
    posts = raw_posts(validation.posts, shards)
    variants: dict[Precision, Variant] = {}
    precision: Precision
    for precision in ("int8", "fp16"):
        log.info("Checking %s on %d validation posts", precision, len(posts))
        engine = Engine(bundle, manifest, "cuda" if precision == "fp16" and gpu_present() else "cpu", precision)
        p_fake = np.array([outcome.outputs["p_fake"] for outcome in engine.run(posts)])
        variants[precision] = judge(validation.labels, expected, p_fake, engine.probe_errors())
        if not variants[precision].shipped:
            log.warning("%s strays too far from full precision, and is left out: %s", precision, variants[precision])
            for path in bundle.glob(f"*.{precision}.*"):
                path.unlink()
    return variants


def judge(labels: np.ndarray, expected: np.ndarray, p_fake: np.ndarray, probe_errors: dict[str, float]) -> Variant:
    if not np.isfinite([*p_fake, *probe_errors.values()]).all():
        return Variant(shipped=False, mean_difference=1, auc_loss=1, probe_errors={})
    difference = float(np.abs(p_fake - expected).mean())
    loss = (measure(labels, expected).auc or 0) - (measure(labels, p_fake).auc or 0)
    shipped = difference <= MAX_MEAN_DIFFERENCE and loss <= MAX_AUC_LOSS
    return Variant(shipped=shipped, mean_difference=difference, auc_loss=loss, probe_errors=probe_errors)
