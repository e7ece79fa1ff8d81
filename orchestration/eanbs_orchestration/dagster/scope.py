"""The key prefix and upstream assets of a workspace's definitions in a code location."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from eanbs.workspace import Workspace
from eanbs_orchestration.stages import Stage

NO_VALUE: Any = dg.Nothing
"""The assets' output type. They write their own files, and with `Nothing` Dagster calls no I/O manager."""


@dataclass(frozen=True)
class Scope:
    workspace: Workspace
    prefix: tuple[str, ...] = ()
    deps: tuple[dg.AssetKey, ...] = ()
    """The user's assets that produce the labelled table."""

    def key(self, *path: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *path])

    def name(self, name: str) -> str:
        """Prefix a job, op, sensor or resource name. Dagster allows only letters, digits and underscores in these."""
        return re.sub(r"\W", "_", "_".join([*self.prefix, name]), flags=re.ASCII)

    @property
    def group(self) -> str | None:
        """The one group of all the assets. Dagster would collapse several, which hides which assets are unsynced."""
        return self.name("eanbs") if self.prefix else None

    def inputs_key(self, stage: Stage) -> dg.AssetKey:
        """Return the key of the asset that represents a stage's parameters, data and code."""
        return self.key("inputs", f"{stage.name}_inputs")

    def deps_of(self, stage: Stage) -> tuple[dg.AssetKey, ...]:
        return self.deps if stage.name == "ingest" else ()

    def job(self, name: str, assets: Iterable[dg.AssetsDefinition], description: str) -> Any:
        """Define an in-process job, whatever the code location's executor. Dagster does not export the return type."""
        return dg.define_asset_job(
            self.name(name), list(assets), description=description, executor_def=dg.in_process_executor
        )
