"""Export the trained model as a bundle."""

import json
import logging
import shutil

import numpy as np
import polars as pl
import torch

from eanbs.bundle import PROBES, Manifest, graph_path, hash_file
from eanbs.config import Params
from eanbs.data.shards import Shards
from eanbs.errors import EanbsError
from eanbs.model.encoders import Encoder
from eanbs.model.predictor import Predictor
from eanbs.model.towers import find_towers
from eanbs.preprocessing.images import Screen
from eanbs.scoring.profile import SAMPLE, profile
from eanbs.training.dataset import Dataset, Description
from eanbs.workspace import Summary, Workspace
from eanbs_export.copies import write_copy_encoder
from eanbs_export.graphs import Head, fuse, write_graph
from eanbs_export.parity import check_parity, held_out_posts, prepare, run_encoders
from eanbs_export.variants import probe_inputs, write_variants

log = logging.getLogger(__name__)


def run(workspace: Workspace, params: Params) -> Summary:
    description = Description.load(workspace.features)
    revisions = {name: origin.revision for name, origin in description.encoders.items()}
    towers = find_towers(params, workspace.root, revisions)
    if {name: tower.weights.revision for name, tower in towers.items()} != revisions:
        raise EanbsError("An encoder has changed since the features were computed. Run the whole pipeline again.")
    encoders = {name: tower.load() for name, tower in towers.items()}
    dataset = Dataset.open(workspace)
    shards = Shards(workspace.images)
    predictor = Predictor.load(workspace.model)
    posts = held_out_posts(dataset, shards, predictor.blueprint.modalities)
    names = [name for encoder in encoders.values() for name in encoder.inputs]
    arrays = prepare(posts, dataset.preprocessor, [*names, "ngram_ids"] if predictor.linear else names)
    example = run_encoders(list(encoders.values()), arrays)
    head = Head(predictor, [name for name in example if name not in ("pixel_values", "caption_ids")])

    bundle = workspace.bundle
    bundle.mkdir()
    parts: dict[str, Encoder | Head] = {**encoders, "head": head}
    for name, part in parts.items():
        log.info("Exporting the %s graph", name)
        write_graph(part, part.inputs, part.outputs, example, graph_path(bundle, name))
    fuse([graph_path(bundle, name) for name in parts], bundle / "model.onnx")
    for tokenizer in workspace.features.glob("*tokenizer.json"):
        shutil.copyfile(tokenizer, bundle / tokenizer.name)
    shutil.copyfile(workspace.model_card, bundle / workspace.model_card.name)
    probes = run_encoders(list(encoders.values()), probe_inputs(dataset.preprocessor, names))
    np.savez(bundle / PROBES, allow_pickle=False, **{name: tensor.numpy() for name, tensor in probes.items()})
    held_out = dataset.posts.filter(pl.col("split").is_in(["train", "val"] if params.train.folds > 1 else ["val"]))
    manifest = Manifest(
        inputs=description.format,
        screen=Screen.from_files(
            params.quality.min_side, [workspace.root / name for name in params.quality.placeholders]
        ),
        encoders=description.encoders,
        data_revision=hash_file(workspace.splits),
        modalities=predictor.blueprint.modalities,
        policy=predictor.policy,
        thresholds=predictor.policy.thresholds(),
        metrics=json.loads(workspace.metrics.read_bytes()),
        profile=profile(held_out.head(SAMPLE).select("text", pl.col("image").is_not_null()).iter_rows()),
        copy_encoder=write_copy_encoder(workspace, params),
    )
    manifest.variants = write_variants(bundle, manifest, dataset, shards, predictor, names)
    manifest.seal(bundle)

    with torch.no_grad():
        difference = check_parity(bundle, posts, arrays, predictor(example).numpy())
    variants = {precision: variant.model_dump() for precision, variant in manifest.variants.items()}
    size = sum(path.stat().st_size for path in bundle.iterdir())
    return {
        "parity_posts": len(posts),
        "parity_difference": difference,
        "variants": variants,
        "megabytes": round(size / 1e6),
    }
