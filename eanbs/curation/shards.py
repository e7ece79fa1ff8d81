"""Content-addressed images in a few Arrow shards, for fast versioning and random access."""

from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Self

import pyarrow as pa
from PIL import Image

from eanbs.preprocessing.images.decoding import DRAFT_SIDE, decode
from eanbs.storage.hashing import digest

_SCHEMA = pa.schema({"image": pa.string(), "content": pa.large_binary()})
_SHARD_BYTES = 256 * 2**20


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self._folder = folder
        self._keys: set[str] = set()
        self._pending: dict[str, bytes] = {}
        self._bytes = self._shards = 0

    def add(self, content: bytes) -> str:
        """Pack an image, unless it is packed already, and return its key."""
        if (key := digest(content)) not in self._keys:
            if self._bytes + len(content) > _SHARD_BYTES:
                self._flush()
            self._keys.add(key)
            self._pending[key] = content
            self._bytes += len(content)
        return key

    def __len__(self) -> int:
        return len(self._keys)

    def _flush(self) -> None:
        table = pa.table([list(self._pending), list(self._pending.values())], schema=_SCHEMA)
        with (self._folder / f"{self._shards:05}.arrow").open("wb") as file, pa.ipc.new_file(file, _SCHEMA) as writer:
            writer.write_table(table)
        self._pending, self._bytes, self._shards = {}, 0, self._shards + 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None:
            self._flush()


class Shards:
    def __init__(self, *folders: Path) -> None:
        files = (path for folder in folders for path in sorted(folder.glob("*.arrow")))
        tables = [pa.ipc.open_file(pa.memory_map(str(path))).read_all() for path in files]
        table = pa.concat_tables(tables)
        self._content = table["content"]
        self._positions: dict[str, int] = {key: at for at, key in enumerate(table["image"].to_pylist())}

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def content(self, key: str) -> bytes:
        return self._content[self._positions[key]].as_py()

    def image(self, key: str) -> Image.Image:
        return decode(self.content(key), DRAFT_SIDE)
