"""What all of a workspace's definitions share: the key prefix, the upstream assets, and how a step fails."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dagster as dg

from eanbs.errors import EanbsError, Place, options_as_settings
from eanbs.workspace import Workspace
from eanbs_orchestration.stages import Stage

NO_VALUE: Any = dg.Nothing
"""The assets' output type. They write their own files, and with `Nothing` Dagster calls no I/O manager."""


@dataclass(frozen=True)
class Scope:
    workspace: Workspace
    prefix: tuple[str, ...] = ()
    deps: tuple[dg.AssetDep, ...] = ()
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

    def deps_of(self, stage: Stage) -> tuple[dg.AssetDep, ...]:
        return self.deps if stage.name == "ingest" else ()

    def job(self, name: str, assets: Iterable[dg.AssetsDefinition], description: str) -> Any:
        """Define an in-process job, whatever the code location's executor. Dagster does not export the return type."""
        return dg.define_asset_job(
            self.name(name), list(assets), description=description, executor_def=dg.in_process_executor
        )


@contextmanager
def failing_clearly(settings: Place) -> Iterator[None]:
    """Turn user errors into a `dg.Failure` without a traceback. Messages name CLI options as in `settings`."""
    try:
        with options_as_settings(settings):
            yield
    except (EanbsError, OSError) as error:
        raise dg.Failure(str(error)) from None
