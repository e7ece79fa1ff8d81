"""Encode many of a workspace's texts or pictures, on this machine or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from eanbs.cores import CORES
from eanbs.encoders.contents import Contents
from eanbs.encoders.encoder import Encoded, Encoder, runners_for
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.jobs.cluster import SCHEDULER, connect, tasks_at_once
from eanbs.post import batched, prefetch_one
from eanbs.preprocessing.images.decoding import with_decoded
from eanbs.runtime import Arrays, chosen_device, start_on
from eanbs.storage.cache import DiskCache
from eanbs_export.encoders.on_cluster import DaskCluster

_WINDOW = {"text": 4096, "image": 512}


def encode_all(
    encoder: Encoder, keys: Sequence[str], read_file: Callable[[str], bytes], runners: Executor
) -> Iterator[Arrays]:
    """Yield an encoder's outputs for each cleaned text, or for each picture's key. An empty key gives zeros."""

    def start(keys: list[str]) -> Encoded:
        if encoder.modality == "text":
            return encoder.encode_texts(keys, runners)
        known = {key: outputs for key in keys if (outputs := encoder.known(key))}
        new, side = [key for key in keys if key not in known], encoder.preprocessor.format.decoded_side
        pixels = decoders.map(lambda key: with_decoded(read_file(key), encoder.pixels, side), new)
        return chain(known.items(), encoder.encode(dict(zip(new, pixels, strict=True)), runners))

    bar = tqdm(total=len(keys), desc=f"Encoding {encoder.modality}s", mininterval=2)
    with ThreadPoolExecutor(CORES) as decoders, bar:
        windows = ((window, start(list(filter(None, window)))) for window in batched(keys, _WINDOW[encoder.modality]))
        for window, encoded in prefetch_one(windows):
            outputs = {"": encoder.zeros()}
            for key, arrays in encoded:
                outputs[key] = arrays
                bar.update()
            yield from map(outputs.__getitem__, window)


@contextmanager
def encoding_with(
    folder: Path, contents: Contents, pretrained: Sequence[Pretrained]
) -> Iterator[tuple[dict[str, Encoder], Executor]]:
    """Load the encoders in a folder at the precision in which this machine, or its cluster, would score.

    They come with the thread pool on which to run them.
    """
    with ExitStack() as stack:
        client = stack.enter_context(connect(address)) if (address := os.environ.get(SCHEDULER)) else None
        cluster = client and DaskCluster(client, pretrained)
        stored = EncoderFolder(folder, contents, cluster.load_graph if cluster else None)
        encoders = start_on(
            chosen_device(),
            lambda device: stored.load(contents.encoders, device, "auto", DiskCache()),
            cluster.has_gpu if cluster else None,
        )
        runners = (
            ThreadPoolExecutor(tasks_at_once(client)) if client else runners_for(encoders[TEXT_ENCODER.name].device)
        )
        stack.callback(runners.shutdown, cancel_futures=True)
        yield encoders, runners
