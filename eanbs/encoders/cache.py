"""The per-user cache of encoder outputs, keyed by encoder and content."""

import io
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from eanbs.errors import EanbsError
from eanbs.hashing import digest

Features = dict[str, NDArray[np.float16]]


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "eanbs"
    return Path(os.environ.get("EANBS_CACHE") or default)


def cached_features(
    identity: str, keys: Sequence[str], encode: Callable[[Sequence[str]], Features], title: str, batch_size: int
) -> Iterator[Features]:
    """Yield each key's features, calling `encode` on batches of those that the cache lacks.

    `identity` must name all that decides the result beside the content.
    Each batch is one transaction, so a killed run loses at most one.
    """
    path = cache_folder() / "features" / f"{digest(identity.encode())}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=600)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, arrays BLOB NOT NULL)")
            missing = [key for key in keys if not db.execute("SELECT 1 FROM features WHERE key = ?", [key]).fetchone()]
            with tqdm(total=len(keys), initial=len(keys) - len(missing), desc=title, mininterval=2) as progress:
                for start in range(0, len(missing), batch_size):
                    batch = missing[start : start + batch_size]
                    features = encode(batch)
                    rows = [(key, _pack(features, position)) for position, key in enumerate(batch)]
                    with db:
                        db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
                    progress.update(len(batch))
            for key in keys:
                (arrays,) = db.execute("SELECT arrays FROM features WHERE key = ?", [key]).fetchone()
                yield dict(np.load(io.BytesIO(arrays), allow_pickle=False))
    except sqlite3.Error as error:
        raise EanbsError(
            f"The feature cache {path} failed: {error}. Free some space, delete that file, or set EANBS_CACHE."
        ) from error


def _pack(features: Features, position: int) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **{name: array[position] for name, array in features.items()})
    return buffer.getvalue()
