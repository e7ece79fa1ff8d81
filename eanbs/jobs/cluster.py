"""Spread tasks over other processes, such as a Dask cluster's."""

import os
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from eanbs.errors import EanbsError

if TYPE_CHECKING:
    from distributed import Client

SCHEDULER = "EANBS_SCHEDULER"
"""The environment variable with the address of the Dask scheduler, if the pipeline is to encode on a cluster."""

Name = TypeVar("Name")
Result = TypeVar("Result")


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError as error:
        raise EanbsError('--scheduler needs the dask extra. In the checkout, run: pip install ".[dask]"') from error
    try:
        return Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EanbsError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error


def tasks_at_once(client: "Client") -> int:
    """Return the limit on tasks in flight. Two per worker keep the workers busy and the client's memory bounded."""
    return 2 * max(1, len(client.nthreads()))


def run_on_cluster(address: str, tasks: Iterator[tuple[Name, Callable[[], Result]]]) -> Iterator[tuple[Name, Result]]:
    """Yield each task's name with its result, as they finish. Dask gives a lost worker's tasks to another."""
    with connect(address) as client:
        from distributed import as_completed

        names: dict[object, Name] = {}
        running = as_completed(loop=client.loop)
        while True:
            while len(names) < tasks_at_once(client) and (following := next(tasks, None)):
                future = client.submit(following[1], pure=False, key=f"eanbs-{uuid4()}")
                names[future] = following[0]
                running.add(future)
            if not names:
                return
            done = next(running)
            yield names.pop(done), done.result()


def once_per_process(make: Callable[..., Result], *arguments: Hashable) -> Result:
    """Unpickle a model from its arguments, so that all of a process's tasks share one copy.

    `make` must load nothing yet, since an error in unpickling would hang a process pool.
    """
    return _made(os.getpid(), make, *arguments)


@lru_cache(maxsize=2)  # A job may need a detector and a matcher.
def _made(process: int, make: Callable[..., Any], *arguments: Hashable) -> Any:
    return make(*arguments)
