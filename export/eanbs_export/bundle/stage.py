"""The stage `export`: write the trained model as a bundle."""

import logging
from pathlib import Path

import numpy as np
import polars as pl
import torch

from eanbs.bundle import Manifest
from eanbs.config import Params
from eanbs.curation.folds import is_held_out
from eanbs.curation.posts import copy_encoder_revision, load_posts_and_feed
from eanbs.curation.quality import quality_filter
from eanbs.curation.shards import Shards
from eanbs.encoders.contents import Contents
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.pretrained import find_copy_encoder, find_encoders
from eanbs.encoders.table import image_encoder_rows
from eanbs.errors import EanbsError
from eanbs.evaluation.workspace_report import report_on_test_split
from eanbs.model.predictor import Predictor, weights_revision
from eanbs.runtime import Graph, graph_path, remove_graphs
from eanbs.scoring.profile import PROFILE_POSTS, profile
from eanbs.storage.files import atomic_path
from eanbs.storage.hashing import hash_file
from eanbs.training.dataset import Dataset
from eanbs.training.description import FeatureDescription
from eanbs.training.record import TrainingRecord
from eanbs.verdicts import RULE
from eanbs.workspace import Summary, Workspace
from eanbs_export.bundle.graphs import write_fused, write_head
from eanbs_export.bundle.parity import check_parity, parity_posts, write_test_vectors
from eanbs_export.bundle.variants import validate_precisions
from eanbs_export.encoders.storing import store_encoders

log = logging.getLogger(__name__)

_SHARES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def run(workspace: Workspace, params: Params) -> Summary:
    # The draft is renamed only after it passes every check, and lies where git and DVC do not look.
    with atomic_path(workspace.bundle, workspace.root / "artifacts/.bundle.part") as draft:
        draft.mkdir()
        return _write_bundle(draft, workspace, params)


def _write_bundle(bundle: Path, workspace: Workspace, params: Params) -> Summary:
    predictor = Predictor.load(workspace.model)
    read = {feature.name for feature in predictor.features}
    dataset = Dataset.open(workspace).with_features(read)
    contents = _store_encoders(bundle, workspace, params, read)
    log.debug("Exporting the head")
    example = dataset.inputs(np.arange(4), torch.device("cpu"))
    write_head(predictor, example | {name: example[name].float() for name in read}, bundle)
    write_fused(bundle, contents.encoders, "fp32")
    policy = TrainingRecord.load(workspace.model).policy
    manifest = Manifest(
        **dict(contents),
        data_revision=hash_file(workspace.splits),
        weights_revision=weights_revision(workspace.model),
        modalities=predictor.config.modalities,
        image_beside_text=predictor.config.image_beside_text,
        paired_encoders=tuple(row.name for row in image_encoder_rows(params.image.encoder) if row.is_paired),
        policy=policy,
        thresholds=policy.thresholds(),
        thresholds_by_share={str(share): policy.thresholds(share) for share in _SHARES},
        verdict_rule=RULE,
        profile=_drift_reference(workspace, params),
    )
    manifest.seal(bundle)
    posts = parity_posts(dataset, predictor.config.modalities)
    fused = Graph(graph_path(bundle, "model"), "cpu")
    difference = check_parity(bundle, fused, predictor, posts, Shards(workspace.images))
    write_test_vectors(bundle, manifest, fused)
    del fused  # It holds every encoder in memory.

    manifest.variants = validate_precisions(EncoderFolder(bundle, contents), dataset, workspace)
    _apply_variants(manifest, bundle)
    manifest.seal(bundle)

    # A bundle includes its own metrics, so evaluate the draft as the stage `evaluate` will evaluate the bundle.
    report, _ = report_on_test_split(bundle, workspace, params)
    report.write_card(bundle / workspace.model_card.name)
    manifest.metrics = report.metrics
    manifest.seal(bundle)
    return {
        "parity_posts": len(posts),
        "parity_difference": difference,
        "variants": {precision: variant.model_dump() for precision, variant in manifest.variants.items()},
        "megabytes": round(sum(path.stat().st_size for path in bundle.iterdir()) / 1e6),
    }


def _drift_reference(workspace: Workspace, params: Params) -> dict[str, dict[str, int]]:
    """Describe the held-out posts of the feed, or the labelled ones if there is no sample of it."""
    posts = load_posts_and_feed(workspace).filter(is_held_out(params))
    posts = posts.filter(pl.col("is_feed") == pl.col("is_feed").any())
    return profile(posts.head(PROFILE_POSTS).select("text", pl.col("image").is_not_null()).iter_rows())


def _store_encoders(bundle: Path, workspace: Workspace, params: Params, read: set[str]) -> Contents:
    """Store the exact encoder revisions that computed the features in `read` and the labelled posts' stills."""
    description = FeatureDescription.load(workspace.features)
    revisions = {name: origin.revision for name, origin in description.encoders.items()}
    encoders = find_encoders(params, workspace.root, revisions, with_images=len(revisions) > 1)
    if {encoder.row.name: encoder.weights.revision for encoder in encoders} != revisions:
        raise EanbsError("An encoder has changed since the features were computed. Run the whole pipeline again.")
    encoders = [encoder for encoder in encoders if read.intersection(encoder.row.outputs)]
    encoders.append(find_copy_encoder(params, workspace.root, copy_encoder_revision(workspace)))
    filter = quality_filter(params.quality, workspace.root)
    inputs = description.format
    return store_encoders(bundle, encoders, inputs.cleaning, filter, inputs.reads_words, inputs.rules)


def _apply_variants(manifest: Manifest, bundle: Path) -> None:
    """Fuse the graphs of each precision that has passed, and remove those of the others."""
    for precision, variant in manifest.variants.items():
        if variant.shipped:
            write_fused(bundle, manifest.encoders, precision)
        elif variant.mean_difference:
            log.warning(
                "%s differs too much from the precision used in training, and is left out: %s", precision, variant
            )
            remove_graphs(bundle, precision)
            if precision == "fp32":
                (bundle / "model.onnx").unlink()
