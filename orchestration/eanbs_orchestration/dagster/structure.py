"""The workspace state that determines Dagster's assets and partitions. A change needs a reload of the definitions."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

from eanbs.config import Nightly, Params
from eanbs.errors import EanbsError
from eanbs.operations.arrivals import days_in
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc import dvc_file
from eanbs_orchestration.stages import GENERATE, STAGES, Stage


@dataclass(frozen=True)
class Structure:
    stages: tuple[Stage, ...]
    first_day: date | None
    """The day of the first partition. It is None in a workspace without an inbox."""
    has_desk: bool = False
    has_fact_checks: bool = False

    @classmethod
    def of(cls, workspace: Workspace) -> "Structure":
        """Read a workspace's structure. A step reports errors in params.yaml, since Dagster retries a failed load."""
        try:
            params = Params.load(workspace.params)
            is_demo, nightly = bool(params.demo), params.nightly
        except EanbsError:
            if not (pipeline := dvc_file.load(workspace)):
                raise
            is_demo = GENERATE.name in pipeline["stages"]
            # A workspace that has scored days has an inbox, whatever its name.
            nightly = Nightly(inbox=str(workspace.scores)) if days_in(workspace.scores) else Nightly()
        stages = (GENERATE, *STAGES) if is_demo else STAGES
        if not (inbox := workspace.root / nightly.inbox).is_dir():
            return cls(stages, None)
        last_week = datetime.now(UTC).date() - timedelta(days=7)
        first_day = min([last_week, *days_in(inbox), *days_in(workspace.scores)])
        return cls(stages, first_day, bool(nightly.desk), bool(nightly.fact_checks))

    def covers(self, other: "Structure") -> bool:
        if self.first_day and other.first_day:
            return self.first_day <= other.first_day and self == replace(other, first_day=self.first_day)
        return self == other
