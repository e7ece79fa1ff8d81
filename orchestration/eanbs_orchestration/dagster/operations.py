"""The definitions that operate a workspace with an inbox: its release, its days, and the sensors for both."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from eanbs.errors import SOURCE
from eanbs_orchestration.dagster.assets import ran_in_this_run
from eanbs_orchestration.dagster.daily_assets import daily_assets
from eanbs_orchestration.dagster.results import release_figures
from eanbs_orchestration.dagster.scope import NO_VALUE, Scope, failing_clearly
from eanbs_orchestration.dagster.sensors import inbox_sensor, labels_sensor
from eanbs_orchestration.dagster.structure import Structure
from eanbs_orchestration.workflows import release_model, retrain_and_release


def nightly_definitions(scope: Scope, structure: Structure, stages: Sequence[dg.AssetsDefinition]) -> dg.Definitions:
    days = dg.DailyPartitionsDefinition(start_date=str(structure.first_day), end_offset=1)
    release = _release_asset(scope, stages[-1].key)
    daily = daily_assets(scope, structure, days)
    retrain = scope.job("retrain", [*stages, release], "The stale stages, then the release gate.")
    score_day = scope.job("score_day", daily, "Scores one day of the inbox, and follows it up.")
    return dg.Definitions(
        assets=[release, *daily],
        jobs=[retrain, score_day],
        sensors=[labels_sensor(scope, retrain), inbox_sensor(scope, score_day, days)],
    )


def _release_asset(scope: Scope, last_stage: dg.AssetKey) -> dg.AssetsDefinition:
    key = scope.key("release")
    gate = dg.AssetCheckSpec("gate", asset=key, description="The latest model was good enough to be released.")

    @dg.asset(
        key=key,
        group_name=scope.group,
        deps=[last_stage],
        check_specs=[gate],
        output_required=False,
        dagster_type=NO_VALUE,
    )
    def release(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Makes the model current, unless it is clearly worse than TF-IDF or the current release on new posts."""
        from eanbs.operations.gate import Refused

        with failing_clearly(SOURCE):
            try:
                if ran_in_this_run(context, last_stage):
                    current = release_model(scope.workspace)
                else:
                    current = retrain_and_release(scope.workspace, context.log.info)
            except Refused as refusal:  # A refusal is an expected outcome, so it fails the check but not the run.
                context.log.warning("%s", refusal)
                yield dg.AssetObservation(key, str(refusal), {"gate": str(refusal)})
                yield dg.AssetCheckResult(passed=False, description=str(refusal), metadata=refusal.evidence)
                return
        figures = release_figures(current)
        passed = dg.AssetCheckResult(passed=True, description=figures["gate"])
        yield dg.MaterializeResult(data_version=dg.DataVersion(current.name), metadata=figures, check_results=[passed])

    return release
