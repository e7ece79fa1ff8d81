"""One day of the inbox during a run. The run's steps share one snapshot of its tables."""

from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from eanbs.config import Nightly, Source
from eanbs.desk.adding import addition
from eanbs.errors import EanbsError
from eanbs.operations.arrivals import Arrival, receipt
from eanbs.operations.releases import Release
from eanbs.runtime import chosen_device
from eanbs.scoring.scorer import Scorer
from eanbs.sources.forgotten import Forgotten
from eanbs.sources.reader import FOR_REVIEW, FOR_SCORING, Reader, Roles
from eanbs.sources.snapshot import Snapshot, take_snapshot
from eanbs.workspace import Workspace


class Day(ExitStack):
    def __init__(self, workspace: Workspace, settings: Nightly, name: str) -> None:
        super().__init__()
        self.workspace, self.settings, self.name = workspace, settings, name
        self.folder = workspace.root / settings.inbox / name
        self.arrival = Arrival.of(self.folder)

    @property
    def scores(self) -> Path:
        return self.workspace.scores / f"{self.name}.parquet"

    @cached_property
    def posts_for_the_desk(self) -> Snapshot:
        return self._read(FOR_REVIEW)

    @cached_property
    def posts(self) -> Snapshot:
        if self.settings.desk:
            # An error in a column that only the desk reads fails the desk's step, but must not block scoring.
            with suppress(EanbsError):
                return self.posts_for_the_desk
        return self._read(FOR_SCORING)

    def require_scored_as_read(self) -> None:
        """Raise unless the day's files are unchanged, both since this run read them and since they were scored."""
        scored = receipt(self.workspace.scores, self.name)
        made_from = scored.read_text().partition(" ")[0] if scored.exists() else None
        if not made_from == self.arrival.fingerprint == Arrival.of(self.folder).fingerprint:
            raise EanbsError(f"The files of {self.name} are not those that were scored. Score the day again.")

    def scorer(self, release: Release) -> Scorer:
        """Return a scorer that also caches the image results (stills or OCR text) that later steps need."""
        scorer = Scorer.of(release.bundle, chosen_device(), fake_share=self.settings.fake_share).only_for(self.posts)
        if self.settings.desk and len(self.posts) <= addition.MAX_POSTS:
            return scorer.sharing("stills")
        return scorer.sharing("words" if self.settings.desk or self.settings.fact_checks else "nothing")

    def _read(self, roles: Roles) -> Snapshot:
        source = Source(path=str(self.folder), columns=self.settings.columns, encoding=self.settings.encoding)
        reader = Reader(source, self.workspace.root, roles, self.settings.keep)
        return self.enter_context(take_snapshot(reader, forgotten=Forgotten(self.workspace.root)))
