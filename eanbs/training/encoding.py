"""Encode many of a workspace's texts or pictures, on this machine or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from eanbs.cores import CORES
from eanbs.encoders.contents import Contents
from eanbs.encoders.encoder import Encoded, Encoder, runners_for
from eanbs.encoders.folder import EncoderFolder, Encoders
from eanbs.encoders.pretrained import Pretrained
from eanbs.jobs.cluster import SCHEDULER, connect, tasks_at_once
from eanbs.post import batched, one_ahead
from eanbs.preprocessing.images.decoding import with_decoded
from eanbs.runtime import Arrays, chosen_device, start_on
from eanbs.storage.cache import DiskCache
from eanbs_export.encoders.on_cluster import Cluster

_WINDOW = {"text": 4096, "image": 512}


@dataclass(frozen=True)
class Encoding:
    encoders: Encoders
    runners: Executor

    def encode(self, name: str, keys: Sequence[str], read_file: Callable[[str], bytes]) -> Iterator[Arrays]:
        """Yield an encoder's outputs for each cleaned text, or for each picture's key. An empty key gives zeros."""
        encoder = self.encoders.by_name[name]
        with (
            ThreadPoolExecutor(CORES) as decoders,
            tqdm(total=len(keys), desc=f"Encoding for {name}", mininterval=2) as bar,
        ):
            windows = (
                (window, self._start(encoder, list(filter(None, window)), read_file, decoders))
                for window in batched(keys, _WINDOW[encoder.modality])
            )
            for window, encoded in one_ahead(windows):
                outputs = {"": encoder.zeros()}
                for key, arrays in encoded:
                    outputs[key] = arrays
                    bar.update()
                yield from map(outputs.__getitem__, window)

    def _start(
        self, encoder: Encoder, keys: list[str], read_file: Callable[[str], bytes], decoders: Executor
    ) -> Encoded:
        if encoder.modality == "text":
            return encoder.encode_texts(keys, self.runners)
        known = {key: outputs for key in keys if (outputs := encoder.known(key))}
        new, side = [key for key in keys if key not in known], encoder.preprocessor.format.decoded_side
        pixels = decoders.map(lambda key: with_decoded(read_file(key), encoder.pixels, side), new)
        return chain(known.items(), encoder.encode(dict(zip(new, pixels, strict=True)), self.runners))


@contextmanager
def encoding_with(folder: Path, contents: Contents, pretrained: Sequence[Pretrained]) -> Iterator[Encoding]:
    """Load the encoders in a folder at the precision in which this machine, or its cluster, would score."""
    with ExitStack() as stack:
        client = stack.enter_context(connect(address)) if (address := os.environ.get(SCHEDULER)) else None
        cluster = client and Cluster(client, pretrained)
        stored = EncoderFolder(folder, contents, cluster.load_graph if cluster else None)
        encoders = start_on(
            chosen_device(),
            lambda device: stored.load(contents.encoders, device, "auto", DiskCache()),
            cluster.has_gpu if cluster else None,
        )
        runners = ThreadPoolExecutor(tasks_at_once(client)) if client else runners_for(encoders.device)
        stack.callback(runners.shutdown, cancel_futures=True)
        yield Encoding(encoders, runners)
