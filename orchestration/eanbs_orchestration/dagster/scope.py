"""Where a workspace's definitions stand in a code location: under which prefix, and after which assets."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from eanbs.workspace import Workspace
from eanbs_orchestration.stages import Stage

NO_VALUE: Any = dg.Nothing
"""Our assets write their own files. With this type, Dagster asks no I/O manager to store anything."""


@dataclass(frozen=True)
class Scope:
    workspace: Workspace
    prefix: tuple[str, ...] = ()
    deps: tuple[dg.AssetKey, ...] = ()
    """The user's assets that produce the labelled table."""

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *path])

    def name(self, name: str) -> str:
        """Name a job, an op, a sensor or a resource. Dagster allows only letters, digits and underscores there."""
        return re.sub(r"\W", "_", "_".join([*self.prefix, name]), flags=re.ASCII)

    @property
    def group(self) -> str | None:
        """All assets are in one group, since Dagster collapses several, and then hides which assets are unsynced."""
        return self.name("eanbs") if self.prefix else None

    def inputs_key(self, stage: Stage) -> dg.AssetKey:
        """Name the asset that stands for a stage's parameters, data and code."""
        return self.key("inputs", f"{stage.name}_inputs")

    def deps_of(self, stage: Stage) -> tuple[dg.AssetKey, ...]:
        return self.deps if stage.name == "ingest" else ()

    def job(self, name: str, assets: Iterable[dg.AssetsDefinition], description: str) -> Any:
        """Define a job that runs in one process, whatever executor the code location has. Its type is not public."""
        return dg.define_asset_job(
            self.name(name), list(assets), description=description, executor_def=dg.in_process_executor
        )
