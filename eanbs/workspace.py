"""Where a workspace keeps each output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)
Summary = dict[str, Any]
"""A few figures about a stage's output, as JSON."""


class _Output:
    def __init__(self, relative: str) -> None:
        self.relative = relative

    def __get__(self, workspace: "Workspace", owner: type) -> Path:
        return workspace.root / self.relative


@dataclass(frozen=True)
class Workspace:
    root: Path

    params = _Output("params.yaml")
    demo_data = _Output("data/demo")
    rows = _Output("artifacts/rows.parquet")
    images = _Output("artifacts/images")
    frames = _Output("artifacts/frames")
    stills = _Output("artifacts/stills.sqlite")
    screened = _Output("artifacts/screened.parquet")
    grouped = _Output("artifacts/grouped.parquet")
    labelled = _Output("artifacts/labelled")
    feed = _Output("artifacts/feed.parquet")
    ledger = _Output("artifacts/ledger.parquet")
    splits = _Output("artifacts/splits.parquet")
    features = _Output("artifacts/features")
    model = _Output("artifacts/model")
    validation = _Output("reports/validation.json")
    data_report = _Output("reports/data.html")
    loss = _Output("reports/loss.csv")
    confusion = _Output("reports/confusion.csv")
    predictions = _Output("reports/predictions.parquet")
    mislabelled = _Output("reports/mislabelled.csv")
    metrics = _Output("reports/metrics.json")
    report = _Output("reports/report.html")
    model_card = _Output("reports/model_card.html")
    runs = _Output("artifacts/compare")
    comparison = _Output("reports/compare")
    bundle = _Output("bundle")
    releases = _Output("releases")
    scores = _Output("scores")
    index = _Output("scores/index")
    matches = _Output("scores/matches")
    marks = _Output("artifacts/marks")
    recent_days = _Output("artifacts/recent_days")
    scratch = _Output("artifacts/.encoders.part")
    """Holds a stage's encoders while it runs. Neither git nor DVC tracks it."""

    machine = _Output(".eanbs")
    """Machine-local state, which is never committed."""
    cached_outputs = _Output(".eanbs/cached")

    @property
    def own_folders(self) -> list[Path]:
        """List the folders in which every temporary file is eanbs's own."""
        return [self.rows.parent, self.report.parent, self.releases, self.scores]

    def summary(self, stage: str) -> Path:
        return self.root / "reports/stages" / f"{stage}.json"

    @contextmanager
    def lock(self, job: str, wait: bool = True) -> Iterator[int]:
        """Hold a lock, and yield its descriptor for a child to inherit. Without `wait`, it may raise `Timeout`."""
        descriptors: list[int] = []
        lock = FileLock(self.machine / f"{job}.lock", on_acquired=descriptors.append)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                raise
            log.info("Waiting for another %s in this workspace to finish.", job)
            held = lock.acquire()
        with held:
            yield descriptors[0]


CHECKS = {
    "schema": "There are posts, and each has an id, a key, a group, a label of 0 or 1 and a known split.",
    "unique_keys": "No two posts share a key.",
    "both_labels": "Training, validation and test each hold fake and real posts.",
    "shares": "A split that we drew is as near to 7:1:2 as its groups allow.",
    "sides_apart": "In a split that we drew, no group (or event, or instant) lies on two sides.",
}
"""The checks in `Workspace.validation`."""
