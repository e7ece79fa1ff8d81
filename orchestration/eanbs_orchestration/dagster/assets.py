"""The stages as Dagster assets. Each asks DVC to reproduce its stage."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from eanbs.errors import SOURCE
from eanbs.workspace import CHECKS
from eanbs_orchestration.dagster import results
from eanbs_orchestration.dagster.mirror import record_finished
from eanbs_orchestration.dagster.scope import NO_VALUE, Scope, failing_clearly
from eanbs_orchestration.dvc import dvc_setup, runner
from eanbs_orchestration.dvc.dvc_file import locked_outputs
from eanbs_orchestration.stages import RELATIVE, Stage


class StageConfig(dg.Config):
    new_sample: bool = Field(default=False, description="Sample the inbox's latest days anew, in a run's first stage.")


def stage_assets(scope: Scope, stages: Sequence[Stage]) -> list[dg.AssetsDefinition]:
    # A chain: DVC runs one stage at a time, and each stage needs the one before it.
    return [_asset(scope, stage, stages[:position]) for position, stage in enumerate(stages)]


def input_assets(scope: Scope, stages: Sequence[Stage]) -> list[dg.AssetSpec]:
    description = "The parameters, data and code of `{}` and the stages before it. A change makes that stage stale."
    return [
        dg.AssetSpec(scope.inputs_key(stage), description=description.format(stage.name), group_name=scope.group)
        for stage in stages
    ]


def ran_in_this_run(context: dg.AssetExecutionContext, asset: dg.AssetKey) -> bool:
    event = context.instance.get_latest_materialization_event(asset)
    return event is not None and event.run_id == context.run.run_id


def _asset(scope: Scope, stage: Stage, earlier: Sequence[Stage]) -> dg.AssetsDefinition:
    workspace, key, is_gate = scope.workspace, scope.key(stage.name), RELATIVE.validation in stage.outputs
    checks = [dg.AssetCheckSpec(name, asset=key, description=text, blocking=True) for name, text in CHECKS.items()]
    url = (report := results.report_of(stage)) and results.report_url(report)

    @dg.asset(
        key=key,
        group_name=scope.group,
        description=stage.description + (f" [Open the report]({url})" if url else ""),
        deps=[scope.inputs_key(stage), *scope.deps_of(stage), *(scope.key(each.name) for each in earlier[-1:])],
        kinds={"dvc"},
        check_specs=checks if is_gate else None,
        metadata={path.name: dg.MetadataValue.path(workspace.root / path) for path in stage.outputs},
        dagster_type=NO_VALUE,
    )
    def materialise(context: dg.AssetExecutionContext, config: StageConfig) -> Iterator[Any]:
        tail: deque[str] = deque(maxlen=4)
        ran = False

        def on_line(line: str) -> None:
            nonlocal ran
            ran = ran or line.startswith(f"Running stage '{stage.name}'")
            tail.append(line)
            context.log.info(line)

        # A run's first stage also reproduces its upstream stages. Later ones run alone, on the same input data.
        is_first = not earlier or not ran_in_this_run(context, scope.key(earlier[-1].name))
        with failing_clearly(SOURCE):
            if is_first or stage.name == "ingest":
                succeeded = runner.bring_up_to_date(workspace, stage.name, on_line, config.new_sample)
            else:
                dvc_setup.refresh(workspace)
                succeeded = runner.reproduce(workspace, stage.name, on_line, alone=True)
        if is_gate and (succeeded or ran) and workspace.validation.exists():
            for name, passed, details in results.check_results(workspace):
                yield dg.AssetCheckResult(check_name=name, passed=passed, metadata=details)
        if not succeeded:
            raise dg.Failure("\n".join(tail))
        if is_first:
            record_finished(context.instance, scope, earlier)
        yield dg.MaterializeResult(
            data_version=dg.DataVersion(results.stage_version(stage, locked_outputs(workspace))),
            metadata={**results.stage_figures(workspace, stage), "recomputed": ran},
        )

    return materialise
