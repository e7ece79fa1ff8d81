"""The stages as Dagster assets. Each asks DVC to reproduce its stage."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from eanbs.errors import SOURCE
from eanbs.workspace import CHECKS, Workspace
from eanbs_orchestration import dvc_setup, results, runner
from eanbs_orchestration.dvc_file import locked_outputs
from eanbs_orchestration.failures import failing_clearly
from eanbs_orchestration.mirror import record_finished
from eanbs_orchestration.stages import RELATIVE, Stage


def stage_assets(workspace: Workspace, stages: Sequence[Stage]) -> list[dg.AssetsDefinition]:
    # A chain: DVC runs one stage at a time, and each stage needs the one before it.
    return [_asset(workspace, stage, stages[:position]) for position, stage in enumerate(stages)]


def input_assets(stages: Sequence[Stage]) -> list[dg.AssetSpec]:
    description = "The parameters, data and code of `{}` and the stages before it. A change makes that stage stale."
    return [dg.AssetSpec(results.inputs_key(stage), description=description.format(stage.name)) for stage in stages]


def ran_in_this_run(context: dg.AssetExecutionContext, asset: dg.AssetKey) -> bool:
    event = context.instance.get_latest_materialization_event(asset)
    return event is not None and event.run_id == context.run.run_id


def _asset(workspace: Workspace, stage: Stage, earlier: Sequence[Stage]) -> dg.AssetsDefinition:
    is_gate = RELATIVE.validation in stage.outputs
    checks = [
        dg.AssetCheckSpec(name, asset=stage.name, description=text, blocking=True) for name, text in CHECKS.items()
    ]
    url = (report := results.report_of(stage)) and results.report_url(report)

    @dg.asset(
        name=stage.name,
        description=stage.description + (f" [Open the report]({url})" if url else ""),
        deps=[results.inputs_key(stage), *(each.name for each in earlier[-1:])],
        kinds={"dvc"},
        check_specs=checks if is_gate else None,
        metadata={path.name: dg.MetadataValue.path(workspace.root / path) for path in stage.outputs},
    )
    def materialise(context: dg.AssetExecutionContext) -> Iterator[Any]:
        tail: deque[str] = deque(maxlen=4)
        ran = False

        def on_line(line: str) -> None:
            nonlocal ran
            ran = ran or line.startswith(f"Running stage '{stage.name}'")
            tail.append(line)
            context.log.info(line)

        # The first stage of a run also has DVC reproduce those before it. The others keep to what that one took in.
        is_first = not earlier or not ran_in_this_run(context, dg.AssetKey(earlier[-1].name))
        with failing_clearly(SOURCE):
            if is_first or stage.name == "ingest":
                succeeded = runner.bring_up_to_date(workspace, stage.name, on_line)
            else:
                dvc_setup.refresh(workspace)
                succeeded = runner.reproduce(workspace, stage.name, on_line, alone=True)
        if is_gate and (succeeded or ran) and workspace.validation.exists():
            for name, passed, details in results.check_results(workspace):
                yield dg.AssetCheckResult(check_name=name, passed=passed, metadata=details)
        if not succeeded:
            raise dg.Failure("\n".join(tail))
        if is_first:
            record_finished(context.instance, workspace, earlier)
        yield dg.MaterializeResult(
            data_version=dg.DataVersion(results.stage_version(stage, locked_outputs(workspace))),
            metadata={**results.stage_figures(workspace, stage), "recomputed": ran},
        )

    return materialise
