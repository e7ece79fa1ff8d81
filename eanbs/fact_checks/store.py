"""An index's fact-checks, embeddings and inverted index, in one SQLite file that is updated incrementally."""

import io
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eanbs.errors import EanbsError
from eanbs.fact_checks.fact_check import FIELDS, FactCheck
from eanbs.fact_checks.ngrams import BITS, Ngrams, readable
from eanbs.storage.hashing import digest
from eanbs.storage.sqlite import Mode, connect

FILE = "fact_checks.sqlite"
SEGMENT = 8192
"""Fact-checks in one segment of the inverted index. An addition rewrites only the segments that it touches."""
IN_CLAIM, IN_TITLE = 2**BITS, 2 ** (BITS + 1)
"""Flag bits that a stored n-gram carries above its hash."""

_TABLES = f"""
CREATE TABLE IF NOT EXISTS checks (number INTEGER PRIMARY KEY, source TEXT, {" TEXT, ".join(FIELDS)} TEXT);
CREATE TABLE IF NOT EXISTS features (number INTEGER PRIMARY KEY, grams BLOB, vectors BLOB);
CREATE TABLE IF NOT EXISTS segments (number INTEGER PRIMARY KEY, version TEXT, arrays BLOB);
CREATE TABLE IF NOT EXISTS waiting (key TEXT PRIMARY KEY, vectors BLOB) WITHOUT ROWID;
"""

Embeddings = NDArray[np.float16]
"""A fact-check's two embeddings: of its claim, and of its title with its summary."""


@dataclass(frozen=True)
class CheckFeatures:
    grams: NDArray[np.uint32]
    vectors: Embeddings

    @classmethod
    def of(cls, check: FactCheck, vectors: Embeddings) -> "CheckFeatures":
        claim, title, summary = (Ngrams.of(readable(each)).hashes for each in (check.claim, check.title, check.summary))
        grams = np.unique(np.concatenate([claim, title, summary]))
        grams |= (np.isin(grams, claim) * IN_CLAIM | np.isin(grams, title) * IN_TITLE).astype(np.uint32)
        return cls(grams, vectors)


@dataclass(frozen=True)
class Segment:
    numbers: NDArray[np.int64]
    """The number of the fact-check in each row."""
    vectors: NDArray[np.floating]
    """The mean of each fact-check's two embeddings."""
    sizes: NDArray[np.int32]
    """Each fact-check's number of n-grams."""
    grams: NDArray[np.uint32]
    counts: NDArray[np.int32]
    """Document frequencies. Fact-checks with the same claim count once, so that duplicates do not lower the IDF."""
    starts: NDArray[np.int32]
    rows: NDArray[np.uint16]
    """Posting lists in CSR layout: the rows that have `grams[i]` are `rows[starts[i] : starts[i + 1]]`."""

    @classmethod
    def of(cls, features: Mapping[int, CheckFeatures]) -> "Segment":
        sizes = np.array([len(check.grams) for check in features.values()], np.int32)
        hashes = np.concatenate([check.grams for check in features.values()]) % 2**BITS
        pairs = np.sort(hashes.astype(np.uint64) << 16 | np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes))
        grams, starts = np.unique(pairs >> 16, return_index=True)
        vectors = np.stack([each.vectors for each in features.values()]).astype(np.float32).mean(1).astype(np.float16)
        by_claim: dict[bytes, list[NDArray[np.uint32]]] = {}
        for each in features.values():
            by_claim.setdefault((each.grams[each.grams & IN_CLAIM > 0] % 2**BITS).tobytes(), []).append(
                each.grams % 2**BITS
            )
        once = np.concatenate(
            [own[0] if len(own) == 1 else np.unique(np.concatenate(own)) for own in by_claim.values()]
        )
        return cls(
            np.array(list(features)),
            vectors,
            sizes,
            grams.astype(np.uint32),
            np.unique(once, return_counts=True)[1].astype(np.int32),
            np.append(starts, len(pairs)).astype(np.int32),
            pairs.astype(np.uint16),
        )


class Store:
    def __init__(self, path: Path | None, mode: Mode) -> None:
        self._path = path
        with self._translating_errors():
            self._db = connect(path, mode, timeout=600)

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder / FILE, "rw")

    @classmethod
    def create(cls, folder: Path | None = None) -> Self:
        """Open a folder's store, or make it. Without a folder, it is a temporary one."""
        store = cls(folder / FILE if folder else None, "rwc")
        with store._translating_errors():
            store._db.executescript(_TABLES)
        return store

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if "full" in str(error):
                raise
            raise EanbsError(
                f"{self._path} is missing or damaged ({error}). Copy the index again, or make it anew."
            ) from error

    def _rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self._translating_errors():
            return self._db.execute(query, values).fetchall()

    def versions(self) -> dict[int, str]:
        """Map each segment's number to the hash of its content."""
        return dict(self._rows("SELECT number, version FROM segments"))

    def segment(self, number: int) -> Segment | None:
        for (arrays,) in self._rows("SELECT arrays FROM segments WHERE number = ?", [number]):
            with np.load(io.BytesIO(arrays), allow_pickle=False) as file:
                return Segment(**file)
        return None

    def count(self) -> int:
        return self._rows("SELECT count(*) FROM checks")[0][0]

    def everything(self) -> dict[int, tuple[str, FactCheck]]:
        """Map each fact-check's number to its source file and the fact-check."""
        return {number: (source, FactCheck(*check)) for number, source, *check in self._rows("SELECT * FROM checks")}

    def checks(self, numbers: Collection[int]) -> dict[int, FactCheck]:
        rows = self._rows(f"SELECT * FROM checks WHERE number IN ({','.join(map(str, numbers))})")
        return {number: FactCheck(*check) for number, _, *check in rows}

    def features(self, numbers: Iterable[int]) -> dict[int, CheckFeatures]:
        rows = self._rows(f"SELECT * FROM features WHERE number IN ({','.join(map(str, numbers))}) ORDER BY number")
        return {number: CheckFeatures(np.frombuffer(grams, np.uint32), _vectors(both)) for number, grams, both in rows}

    def staged(self, key: str) -> Embeddings | None:
        """Return the embeddings that a run has staged under this key, if any."""
        return next(
            (_vectors(each) for (each,) in self._rows("SELECT vectors FROM waiting WHERE key = ?", [key])), None
        )

    def stage(self, vectors: Mapping[str, Embeddings]) -> None:
        with self._translating_errors(), self._db:
            self._db.executemany(
                "REPLACE INTO waiting VALUES (?, ?)", ((key, both.tobytes()) for key, both in vectors.items())
            )

    def change(self, new: Iterable[tuple[int, str, FactCheck, Embeddings]], gone: Collection[int] = ()) -> None:
        """Upsert and delete fact-checks by their numbers, and rebuild their segments, in one transaction."""
        touched = {number // SEGMENT for number in gone}
        with self._translating_errors(), self._db:
            for number, source, check, vectors in new:
                self._db.execute(
                    f"REPLACE INTO checks VALUES (?, ?{', ?' * len(FIELDS)})", [number, source, *astuple(check)]
                )
                grams = CheckFeatures.of(check, vectors).grams
                self._db.execute("REPLACE INTO features VALUES (?, ?, ?)", [number, grams.tobytes(), vectors.tobytes()])
                touched.add(number // SEGMENT)
            for table in ("checks", "features"):
                self._db.executemany(f"DELETE FROM {table} WHERE number = ?", ([number] for number in gone))
            for number in touched:
                self._write_segment(number)

    def clear_staged(self) -> None:
        with self._translating_errors(), self._db:
            self._db.execute("DELETE FROM waiting")

    def _write_segment(self, number: int) -> None:
        self._db.execute("DELETE FROM segments WHERE number = ?", [number])
        if features := self.features(range(number * SEGMENT, (number + 1) * SEGMENT)):
            segment = Segment.of(features)
            np.savez(arrays := io.BytesIO(), **{field.name: getattr(segment, field.name) for field in fields(segment)})
            version = digest(ascii(self.checks(features)).encode())
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?)", [number, version, arrays.getvalue()])


def _vectors(stored: bytes) -> Embeddings:
    return np.frombuffer(stored, np.float16).reshape(2, -1)
