"""Spread tasks over a Dask cluster."""

from collections.abc import Callable, Iterator
from typing import TypeVar
from uuid import uuid4

from eanbs.errors import EanbsError

SCHEDULER = "EANBS_SCHEDULER"
"""This variable holds the address of the cluster on which the pipeline encodes, if it is to use one."""

Name = TypeVar("Name")
Result = TypeVar("Result")


def run_on_cluster(address: str, tasks: Iterator[tuple[Name, Callable[[], Result]]]) -> Iterator[tuple[Name, Result]]:
    """Yield each task's name with its result, as they finish. Dask gives a lost worker's tasks to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise EanbsError('--scheduler needs the dask extra. In the checkout, run: pip install ".[dask]"') from error
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EanbsError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error
    with client:
        names: dict[object, Name] = {}
        running = as_completed(loop=client.loop)
        while True:
            # Two for each worker keep it busy, and keep memory flat here.
            while len(names) < 2 * max(1, len(client.nthreads())) and (following := next(tasks, None)):
                future = client.submit(following[1], pure=False, key=f"eanbs-{uuid4()}")
                names[future] = following[0]
                running.add(future)
            if not names:
                return
            done = next(running)
            yield names.pop(done), done.result()
