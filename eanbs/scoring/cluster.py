"""Spread chunks over a Dask cluster."""

from collections.abc import Iterator
from functools import partial
from uuid import uuid4

import pyarrow as pa

from eanbs.errors import EanbsError
from eanbs.post import Post
from eanbs.scoring.chunks import Scorer


def score_on_cluster(
    address: str, scorer: Scorer, chunks: Iterator[tuple[str, list[Post]]]
) -> Iterator[tuple[str, pa.Table]]:
    """Yield each chunk's name with its scores, as they finish. Dask gives a lost worker's chunks to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise EanbsError('--scheduler needs the dask extra. In the checkout, run: pip install ".[dask]"') from error
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EanbsError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    with client:
        parts: dict[object, str] = {}
        running = as_completed(loop=client.loop)
        while True:
            # Two for each worker keep it busy, and keep memory flat here.
            while len(parts) < 2 * max(1, len(client.nthreads())) and (following := next(chunks, None)):
                future = client.submit(partial(scorer, following[1]), pure=False, key=f"score-{uuid4()}")
                parts[future] = following[0]
                running.add(future)
            if not parts:
                return
            done = next(running)
            yield parts.pop(done), done.result()
