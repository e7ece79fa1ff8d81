"""A workspace's file locks, which the OS releases when their holder dies."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from eanbs.workspace import Workspace

log = logging.getLogger(__name__)


@contextmanager
def locked(workspace: Workspace, name: str, wait: bool = True) -> Iterator[IO[str]]:
    """Hold a lock. If it is taken and `wait` is false, this raises `BlockingIOError`."""
    workspace.machine.mkdir(exist_ok=True)
    with (workspace.machine / f"{name}.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise
            log.info("Waiting for another %s in this workspace to finish.", name)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file
