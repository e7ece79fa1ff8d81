"""The stage `export`: write the trained model as a bundle."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import torch

from eanbs.bundle import PROBES, Manifest, graph_path
from eanbs.config import Params
from eanbs.curation.folds import is_held_out
from eanbs.curation.quality import quality_filter
from eanbs.curation.shards import Shards
from eanbs.encoders.encoder import Encoder, find_copy_encoder, find_encoders
from eanbs.errors import EanbsError
from eanbs.files import replacing
from eanbs.hashing import hash_file
from eanbs.metrics import Metrics
from eanbs.model.predictor import Predictor, weights_revision
from eanbs.preprocessing.picture_words import store_models
from eanbs.scoring.profile import SAMPLE, profile
from eanbs.training.dataset import Dataset, Description
from eanbs.workspace import Summary, Workspace
from eanbs_export.encoders import export_copy_encoder, export_model_encoder
from eanbs_export.fusing import fuse
from eanbs_export.graphs import write_head
from eanbs_export.parity import check_parity, model_inputs, parity_posts, raw_posts, run_encoders
from eanbs_export.variants import judge_variants

log = logging.getLogger(__name__)


def run(workspace: Workspace, params: Params) -> Summary:
    # The bundle gets its name only after it has passed every check. Its draft lies where git and DVC do not look.
    with replacing(workspace.bundle, workspace.root / "artifacts/.bundle.part") as draft:
        draft.mkdir()
        return _write_bundle(draft, workspace, params)


def _write_bundle(bundle: Path, workspace: Workspace, params: Params) -> Summary:
    description = Description.load(workspace.features)
    encoders = _encoders_of_the_features(description, workspace, params)
    dataset = Dataset.open(workspace)
    shards = Shards(workspace.images)
    predictor = Predictor.load(workspace.model)
    posts = parity_posts(dataset, predictor.blueprint.modalities)
    arrays = model_inputs(posts, shards, dataset.preprocessor)
    example = run_encoders(encoders, arrays)

    exported = [export_model_encoder(encoder, dataset.preprocessor) for encoder in encoders]
    copy_encoder = _copy_encoder_of_the_index(workspace, params)
    for each in (*exported, export_copy_encoder(copy_encoder)):
        each.copy_to(bundle)
    log.info("Exporting the head graph")
    write_head(predictor, example, bundle)
    fuse([graph_path(bundle, name) for name in (*description.encoders, "head")], bundle / "model.onnx")
    probes = {name: array for each in exported for name, array in each.probes().items()}
    np.savez(bundle / PROBES, allow_pickle=False, **probes)
    for token_format in description.format.token_formats.values():
        shutil.copyfile(workspace.features / token_format.tokenizer_file, bundle / token_format.tokenizer_file)
    if description.format.reads_words:
        store_models(bundle)
    shutil.copyfile(workspace.model_card, bundle / workspace.model_card.name)
    held_out = dataset.posts.filter(is_held_out(params))
    manifest = Manifest(
        inputs=description.format,
        quality_filter=quality_filter(params.quality, workspace.root),
        encoders=description.encoders,
        copy_encoder=copy_encoder.origin,
        data_revision=hash_file(workspace.splits),
        weights_revision=weights_revision(workspace.model),
        modalities=predictor.blueprint.modalities,
        policy=predictor.policy,
        thresholds=predictor.policy.thresholds(),
        metrics=Metrics.model_validate_json(workspace.metrics.read_bytes()),
        profile=profile(held_out.head(SAMPLE).select("text", pl.col("image").is_not_null()).iter_rows()),
    )
    manifest.variants = judge_variants(exported, dataset, workspace)
    _drop_refused_variants(manifest, bundle)
    manifest.seal(bundle)

    with torch.no_grad():
        difference = check_parity(bundle, raw_posts(posts, shards), arrays, predictor(example).numpy())
    variants = {precision: variant.model_dump() for precision, variant in manifest.variants.items()}
    size = sum(path.stat().st_size for path in bundle.iterdir())
    return {
        "parity_posts": len(posts),
        "parity_difference": difference,
        "variants": variants,
        "variants_checked_on": "cpu",
        "megabytes": round(size / 1e6),
    }


def _encoders_of_the_features(description: Description, workspace: Workspace, params: Params) -> list[Encoder]:
    """Find the very weights that computed the features, even if the hub has newer ones by now."""
    revisions = {name: origin.revision for name, origin in description.encoders.items()}
    encoders = find_encoders(params, workspace.root, revisions)
    if {encoder.row.name: encoder.weights.revision for encoder in encoders} != revisions:
        raise EanbsError("An encoder has changed since the features were computed. Run the whole pipeline again.")
    return encoders


def _copy_encoder_of_the_index(workspace: Workspace, params: Params) -> Encoder:
    """Find the revision that indexed the labelled posts, so that new pictures can be traced among them."""
    revision = json.loads(workspace.summary("dedupe").read_bytes())["encoder_revision"]
    return find_copy_encoder(params, workspace.root, revision)


def _drop_refused_variants(manifest: Manifest, bundle: Path) -> None:
    for precision, variant in manifest.variants.items():
        if not variant.shipped:
            log.warning("%s strays too far from full precision, and is left out: %s", precision, variant)
            for path in bundle.glob(f"*.{precision}.*"):
                path.unlink()
