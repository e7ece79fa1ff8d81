"""Score one chunk of posts. A Dask worker and a local job run the same function."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from eanbs.bundle import Manifest, model_id
from eanbs.jobs.frame import once_per_process
from eanbs.post import Post
from eanbs.scoring.columns import ROW_SCHEMA
from eanbs.scoring.detector import Detector, load_unchanged
from eanbs.scoring.engine import Sharing
from eanbs.sources.snapshot import Snapshot
from eanbs.verdicts import expected_share


@dataclass(frozen=True)
class Scorer:
    """A picklable scoring function, holding everything but the post that determines a score."""

    bundle: Path
    model: str
    device: str
    precision: str
    fake_share: float | None
    shares: Sharing = field(default="nothing", repr=False)
    with_pictures: bool = field(default=True, repr=False)
    """A job whose posts name no picture need not load the encoders for them."""

    @classmethod
    def of(
        cls, bundle: Path, device: str = "auto", precision: str = "auto", fake_share: float | None = None
    ) -> "Scorer":
        bundle = bundle.resolve()  # Once, so that a job keeps its release when the link to the current one moves.
        Manifest.load(bundle)  # Validate the bundle and the share before any work.
        expected_share(fake_share)
        return cls(bundle, model_id(bundle), device, precision, fake_share)

    def sharing(self, shares: Sharing) -> "Scorer":
        return replace(self, shares=shares)

    def only_for(self, posts: Snapshot) -> "Scorer":
        return replace(self, with_pictures=bool(posts.survey.naming_images))

    def detector(self) -> Detector:
        return _load(self)

    def __call__(self, chunk: list[Post], on_post: Callable[[], object] = lambda: None) -> pa.Table:
        detector = self.detector()
        rows = []
        for post, row in zip(chunk, detector.score_rows(chunk), strict=True):
            rows.append(row | {"id": post.id})
            on_post()
        return pa.Table.from_pylist(
            rows, ROW_SCHEMA.with_metadata({"ran": f"{detector.device} at {detector.precision}"})
        )


@once_per_process
def _load(scorer: Scorer) -> Detector:
    return load_unchanged(**vars(scorer))
