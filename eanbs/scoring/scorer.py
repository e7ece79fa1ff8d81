"""Score one chunk of posts. A Dask worker and a local job run the same function."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from eanbs.bundle import Manifest, model_id
from eanbs.errors import EanbsError
from eanbs.jobs.frame import once_per_process
from eanbs.post import Post
from eanbs.scoring.columns import SCHEMA
from eanbs.scoring.detector import Detector
from eanbs.scoring.engine import Sharing
from eanbs.verdicts import expected_share

CHUNK_SCHEMA = SCHEMA.append(pa.field("marks", pa.binary()))
"""A chunk also has the marks of each post's claim, so that the whole job can be checked for its fit."""


@dataclass(frozen=True)
class Scorer:
    """All that decides a score, beside the post."""

    bundle: Path
    model: str
    device: str
    precision: str
    fake_share: float
    shares: Sharing = field(default="nothing", repr=False)

    @classmethod
    def of(
        cls, bundle: Path, device: str = "auto", precision: str = "auto", fake_share: float | None = None
    ) -> "Scorer":
        bundle = bundle.resolve()  # Once, so that a job keeps its release when the link to the current one moves.
        Manifest.load(bundle)  # It refuses a bad bundle before any work.
        return cls(bundle, model_id(bundle), device, precision, expected_share(fake_share))

    def sharing(self, shares: Sharing) -> "Scorer":
        return replace(self, shares=shares)

    def detector(self) -> Detector:
        return _load(self)

    def __call__(self, chunk: list[Post], on_post: Callable[[], object] = lambda: None) -> pa.Table:
        detector = self.detector()
        rows = []
        for post, (score, marks) in zip(chunk, detector.score_alone(chunk), strict=True):
            rows.append({"id": post.id, "marks": marks, **{name: getattr(score, name) for name in SCHEMA.names[1:]}})
            on_post()
        return pa.Table.from_pylist(
            rows, CHUNK_SCHEMA.with_metadata({"ran": f"{detector.device} at {detector.precision}"})
        )


@once_per_process
def _load(scorer: Scorer) -> Detector:
    detector = Detector.load(scorer.bundle, scorer.device, scorer.precision, scorer.fake_share, shares=scorer.shares)
    if detector.model != scorer.model:
        raise EanbsError(f"{scorer.bundle} is not the bundle that this job started with. Run the job again.")
    return detector
