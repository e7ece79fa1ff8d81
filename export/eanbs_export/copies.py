"""Export the encoder that finds copies of pictures."""

import json
from pathlib import Path

import numpy as np
import torch

from eanbs.bundle import PARITY, graph_path
from eanbs.config import Params
from eanbs.encoders.encoder import find_copy_encoder
from eanbs.encoders.origin import Origin
from eanbs.encoders.table import COPY_PIXELS
from eanbs.errors import EanbsError
from eanbs.scoring.runtime import Graph
from eanbs.workspace import Workspace
from eanbs_export.graphs import write_encoder
from eanbs_export.probes import probe_images


def write_copy_encoder(bundle: Path, workspace: Workspace, params: Params) -> Origin:
    """Export the revision that indexed the labelled posts, so that new pictures can be traced among them."""
    revision = json.loads(workspace.summary("dedupe").read_bytes())["encoder_revision"]
    encoder = find_copy_encoder(params, workspace.root, revision)
    inputs = COPY_PIXELS.inputs(probe_images())
    pixels = torch.from_numpy(inputs["pixel_values"])
    write_encoder(encoder, {"pixel_values": pixels}, bundle)
    path = graph_path(bundle, encoder.row.name)
    (expected,) = encoder.network.module(pixels)
    difference = np.abs(Graph(path, "cpu").run(inputs)["embedding"] - expected.numpy()).max()
    if not difference <= PARITY:
        raise EanbsError(f"Export failed: {path.name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")
    return encoder.origin
