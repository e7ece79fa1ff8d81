"""Export the encoder that finds copies of pictures."""

import numpy as np
import torch

from eanbs.bundle import COPIES, PARITY, Origin, graph_path
from eanbs.config import Params
from eanbs.data.copies.pictures import PIXELS
from eanbs.data.labelled import encoder_of
from eanbs.errors import EanbsError
from eanbs.model.encoders import CopyEncoder
from eanbs.model.weights import find_weights
from eanbs.scoring.runtime import Graph
from eanbs.workspace import Workspace
from eanbs_export.graphs import write_graph
from eanbs_export.variants import probe_images


def write_copy_encoder(workspace: Workspace, params: Params) -> Origin:
    """The revision that indexed the labelled posts, so that new pictures can be traced among them."""
    weights = find_weights(params.dedupe.encoder, workspace.root, "dedupe.encoder", encoder_of(workspace.labelled))
    encoder, path = CopyEncoder(weights), graph_path(workspace.bundle, COPIES)
    pixels = np.stack([PIXELS.pixels(image) for image in probe_images()])
    write_graph(encoder, encoder.inputs, encoder.outputs, {"pixel_values": torch.from_numpy(pixels)}, path)
    (expected,) = encoder(torch.from_numpy(pixels))
    difference = np.abs(Graph(path, "cpu").run({"pixel_values": pixels})["likeness"] - expected.numpy()).max()
    if not difference <= PARITY:
        raise EanbsError(f"Export failed: {path.name} differs from PyTorch by {difference:.1e}, over {PARITY:.0e}.")
    return Origin(name=weights.name, revision=weights.revision)
