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
from eanbs.encoders.encoder import find_encoders
from eanbs.model.predictor import Predictor
from eanbs.preprocessing.images import CORES, decode
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.workspace import Workspace
from eanbs_export.parity import run_encoders

BATCH = 16


@torch.inference_mode()
def main(folder, table, images, out):
    workspace = Workspace(Path(folder))
    encoders = find_encoders(Params.load(workspace.params), workspace.root)
    predictor = Predictor.load(workspace.model)
    preprocessor = Preprocessor(workspace.bundle, Manifest.load(workspace.bundle).inputs)
    rows = list(Reader(Source(path=table, images=images), Path(), FOR_SCORING))
    p_fake = []
    with ThreadPoolExecutor(CORES) as pool:
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            pictures = list(pool.map(lambda row: decode(row.images[0].read_bytes()), batch))
            arrays = preprocessor.model_inputs([row.text for row in batch], pictures)
            p_fake += predictor(run_encoders(encoders, arrays)).tolist()
    pq.write_table(pa.table({"id": [row.id for row in rows], "p_fake": p_fake}), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
