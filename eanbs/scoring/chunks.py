"""Score one chunk of posts. A Dask worker and a local job run the same function."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from eanbs.bundle import Manifest, model_id
from eanbs.data.image_files import Reference
from eanbs.errors import EanbsError
from eanbs.preprocessing.images import UnusableImage
from eanbs.scoring.detector import Detector
from eanbs.scoring.outputs import SCHEMA

Chunk = list[tuple[str, str, tuple[Reference, ...]]]
"""Each post's id, text and images."""

_loading = threading.Lock()


@dataclass(frozen=True)
class Scorer:
    """All that decides a score, beside the post."""

    bundle: Path
    model: str
    device: str
    precision: str
    fake_share: float | None

    @classmethod
    def of(
        cls, bundle: Path, device: str = "auto", precision: str = "auto", fake_share: float | None = None
    ) -> "Scorer":
        bundle = bundle.resolve()  # Once, so that a job keeps its release when the link to the current one moves.
        Manifest.load(bundle).policy.thresholds(fake_share)  # Refuses a bad bundle or share before any work.
        return cls(bundle, model_id(bundle), device, precision, fake_share)

    def detector(self) -> Detector:
        with _loading:
            return _load(self)

    def __call__(self, chunk: Chunk, on_post: Callable[[], object] = lambda: None) -> pa.Table:
        detector = self.detector()
        posts = (
            (text, [UnusableImage(each) if isinstance(each, str) else each for each in images])
            for _, text, images in chunk
        )
        rows = []
        for (id, _, _), score in zip(chunk, detector.predict_many(posts), strict=True):
            rows.append({"id": id, **{name: getattr(score, name) for name in SCHEMA.names[1:]}})
            on_post()
        return pa.Table.from_pylist(rows, SCHEMA.with_metadata({"ran": f"{detector.device} at {detector.precision}"}))


@lru_cache(maxsize=1)
def _load(scorer: Scorer) -> Detector:
    detector = Detector.load(scorer.bundle, scorer.device, scorer.precision, scorer.fake_share)
    if detector.model != scorer.model:
        raise EanbsError(f"{scorer.bundle} is not the bundle that this job started with. Run the job again.")
    return detector
