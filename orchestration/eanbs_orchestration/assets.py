"""The stages as Dagster assets. Each asks DVC to reproduce its stage."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from eanbs.errors import EanbsError
from eanbs.hashing import digest
from eanbs.workspace import CHECKS, Workspace
from eanbs_orchestration import dvc_setup, runner
from eanbs_orchestration.stages import RELATIVE, Stage


def stage_assets(workspace: Workspace, stages: Sequence[Stage]) -> list[dg.AssetsDefinition]:
    # A chain: DVC runs one stage at a time, and each stage needs the one before it.
    return [_asset(workspace, stage, stages[at - 1] if at else None) for at, stage in enumerate(stages)]


def _asset(workspace: Workspace, stage: Stage, previous: Stage | None) -> dg.AssetsDefinition:
    gate = RELATIVE.validation in stage.outputs
    checks = [
        dg.AssetCheckSpec(name, asset=stage.name, description=text, blocking=True) for name, text in CHECKS.items()
    ]

    @dg.asset(
        name=stage.name,
        description=stage.description,
        group_name=stage.group,
        deps=[previous.name] if previous else [],
        kinds={"dvc"},
        check_specs=checks if gate else None,
        metadata={"outputs": ", ".join(map(str, stage.outputs))},
    )
    def materialise(context: dg.AssetExecutionContext) -> Iterator[Any]:
        tail: deque[str] = deque(maxlen=4)
        ran = False

        def on_line(line: str) -> None:
            nonlocal ran
            ran = ran or line.startswith(f"Running stage '{stage.name}'")
            tail.append(line)
            context.log.info(line)

        try:
            dvc_setup.refresh(workspace, dvc_setup.survey_sources(workspace) if stage.name == "ingest" else None)
        except EanbsError as error:
            raise dg.Failure(str(error)) from None
        succeeded = runner.reproduce(workspace, stage.name, on_line)
        if gate and (succeeded or ran) and workspace.validation.exists():
            yield from _check_results(workspace)
        if not succeeded:
            raise dg.Failure("\n".join(tail))
        hashes = runner.locked_outputs(workspace)
        version = digest(" ".join(hashes[str(path)] for path in stage.outputs).encode())
        summary = json.loads(workspace.summary(stage.name).read_bytes())
        yield dg.MaterializeResult(data_version=dg.DataVersion(version), metadata={**summary, "recomputed": ran})

    return materialise


def _check_results(workspace: Workspace) -> Iterator[dg.AssetCheckResult]:
    for check in json.loads(workspace.validation.read_bytes()):
        metadata = {name: check[name] for name in ("expectations", "problems", "ids")}
        yield dg.AssetCheckResult(check_name=check["name"], passed=check["passed"], metadata=metadata)
