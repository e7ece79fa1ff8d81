"""What a careful user would write: a workspace's model in eager PyTorch at fp32, in batches padded one by one.

python -m benchmarks.torch_baseline WORKSPACE TABLE IMAGES OUT

It reads, decodes and tokenises with the scorer's own code, on as many threads.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from eanbs.bundle import Manifest
from eanbs.config import Params, Source
from eanbs.data.sources import Reader
from eanbs.model.predictor import Predictor
from eanbs.model.towers import find_towers
from eanbs.preprocessing.images import DECODERS, decode
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.preprocessing.text import clean
from eanbs.workspace import Workspace

BATCH = 16


@torch.inference_mode()
def main(folder, table, images, out):
    workspace = Workspace(Path(folder))
    encoders = [tower.load() for tower in find_towers(Params.load(workspace.params), workspace.root, {}).values()]
    predictor = Predictor.load(workspace.model)
    preprocessor = Preprocessor(workspace.bundle, Manifest.load(workspace.bundle).inputs)
    names = [name for encoder in encoders for name in encoder.inputs] + ["ngram_ids"] * bool(predictor.linear)
    rows = list(Reader(Source(path=table, images=images), Path(), labelled=False))
    p_fake = []
    with ThreadPoolExecutor(DECODERS) as pool:
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            texts = [clean(row.cells["text"], preprocessor.format.cleaning) for row in batch]
            pictures = list(pool.map(lambda row: decode(row.images[0].read_bytes()), batch))
            arrays = preprocessor.inputs_for(names, texts) | preprocessor.image_inputs(pictures)
            tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
            for encoder in encoders:
                tensors.update(zip(encoder.outputs, encoder(*(tensors[name] for name in encoder.inputs)), strict=True))
            p_fake += predictor(tensors).tolist()
    pq.write_table(pa.table({"id": [row.id for row in rows], "p_fake": p_fake}), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
