"""Dagster's definitions for a workspace. As a code location, it loads EANBS_WORKSPACE, or the current directory."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import dagster as dg

from eanbs.workspace import Workspace
from eanbs_orchestration.dagster.assets import input_assets, stage_assets
from eanbs_orchestration.dagster.jobs import comparison_job, scoring_job
from eanbs_orchestration.dagster.operations import nightly_definitions
from eanbs_orchestration.dagster.scope import Scope
from eanbs_orchestration.dagster.state_sensor import state_sensor
from eanbs_orchestration.dagster.structure import Structure
from eanbs_orchestration.stages import GENERATE, RELATIVE

Dependency = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | dg.AssetDep


def for_workspace(
    path: str | os.PathLike[str], prefix: str | Sequence[str] | None = None, deps: Iterable[Dependency] = ()
) -> dg.Definitions:
    """Return a workspace's assets, jobs and sensors. They set no executor, I/O manager or other global resource.

    Args:
        path: The folder that `eanbs init` made.
        prefix: With "a", the asset `ingest` has the key ["a", "ingest"], and the job `pipeline` is `a_pipeline`.
        deps: The assets that produce the labelled table, as `@asset` takes them. `ingest` comes after them.

    Example:
        defs = dg.Definitions.merge(own, for_workspace("work", prefix="fakes", deps=["labelled_posts"]))
    """
    parts = (prefix,) if isinstance(prefix, str) and prefix else tuple(prefix or ())
    upstream = dg.AssetSpec("ingest", deps=[deps] if isinstance(deps, str) else deps).deps
    scope = Scope(Workspace(Path(path).resolve()), parts, tuple(upstream))
    structure = Structure.of(scope.workspace)
    assets = stage_assets(scope, structure.stages)
    example = str(RELATIVE.demo_data / "new_posts.csv") if GENERATE in structure.stages else "new_posts.csv"
    pipeline = dg.Definitions(
        assets=[*input_assets(scope, structure.stages), *assets],
        jobs=[
            scope.job("pipeline", assets, "Every stage, as `dvc repro` runs them."),
            scoring_job(scope, example),
            comparison_job(scope),
        ],
        sensors=[state_sensor(scope, structure)],
    )
    # Without an inbox, opening Dagster starts no run, and "Materialize all" asks for no partition.
    if not structure.first_day:
        return pipeline
    return dg.Definitions.merge(pipeline, nightly_definitions(scope, structure, assets))


@dg.definitions
def defs() -> dg.Definitions:
    own = for_workspace(os.environ.get("EANBS_WORKSPACE", "."))
    return dg.Definitions.merge(own, dg.Definitions(executor=dg.in_process_executor))
