"""Checkpoints of a job's finished chunks, so that it can resume if interrupted."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from eanbs.errors import EanbsError, Option
from eanbs.sources.files.locations import is_remote
from eanbs.storage.files import atomic_path
from eanbs.storage.hashing import verified, with_checksum


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def is_whole(self, name: str) -> bool:
        return self._path(name).exists() and verified(self._path(name).read_bytes()) is not None

    def read(self, name: str) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(verified(self._path(name).read_bytes()))).read(use_threads=False)

    def write(self, name: str, table: pa.Table) -> None:
        pq.write_table(table, buffer := io.BytesIO())
        with atomic_path(self._path(name), self.draft()) as draft:
            draft.write_bytes(with_checksum(buffer.getvalue()))

    def draft(self) -> Path:
        """Return a temporary path among the parts, so that the final cleanup also removes those of killed runs."""
        return self._path(str(uuid4()))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.part"


@contextmanager
def checkpoints_of(out: Path) -> Iterator[Checkpoints]:
    """Yield an output's checkpoints, and delete them once the block has succeeded. A local folder is locked."""
    folder = out.with_name(f"{out.name}.parts")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if not is_remote(folder):
            try:
                stack.enter_context(FileLock(folder / "lock.part", blocking=False))
            except Timeout as error:
                raise EanbsError(
                    f"Another job is writing {out}. Wait for it, or choose another ", Option("out"), "."
                ) from error
        yield Checkpoints(folder)
        for path in folder.glob("*.part"):
            path.unlink()
    with suppress(OSError):  # An object store has no folders, and a file that is not ours stays.
        folder.rmdir()
