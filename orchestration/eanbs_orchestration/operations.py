"""The assets that operate a workspace: the current release, and each day's scores."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any

import dagster as dg

from eanbs.bundle import model_id
from eanbs.config import Params
from eanbs.errors import SOURCE, EanbsError
from eanbs.operations.locks import locked
from eanbs.workspace import Workspace
from eanbs_orchestration.assets import ran_in_this_run
from eanbs_orchestration.failures import failing_clearly
from eanbs_orchestration.follow_up import current_release, desk_asset, matching_assets
from eanbs_orchestration.layout import Layout
from eanbs_orchestration.results import release_figures
from eanbs_orchestration.sensors import inbox_sensor, labels_sensor
from eanbs_orchestration.workflows import release_model, retrain_and_release

DAY_CHECKS = {
    "input": "Great Expectations: the day has readable posts, with proper ids and something to score.",
    "images": "The tables have an image column, and few of the images that it names are unusable.",
    "drift": "Scores, modalities, text lengths and scripts are like those of the model's held-out posts.",
}


def nightly_definitions(workspace: Workspace, layout: Layout, stages: Sequence[dg.AssetsDefinition]) -> dg.Definitions:
    days = dg.DailyPartitionsDefinition(start_date=str(layout.first_day), end_offset=1)
    release = _release_asset(workspace, stages[-1])
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # For checks with partitions.
        scores = _scores_asset(workspace, release, days)
    retrain = dg.define_asset_job("retrain", [*stages, release], description="The stale stages, then the release gate.")
    daily = [scores, *(matching_assets(workspace, days) if layout.has_fact_checks else [])]
    daily += [desk_asset(workspace, days)] if layout.has_desk else []
    score_day = dg.define_asset_job("score_day", daily, description="Scores one day of the inbox, and follows it up.")
    return dg.Definitions(
        assets=[release, *daily],
        jobs=[retrain, score_day],
        resources={"days": _days_resource(workspace)},
        sensors=[labels_sensor(workspace, retrain), inbox_sensor(workspace, score_day, days)],
    )


def _days_resource(workspace: Workspace) -> dg.ResourceDefinition:
    @dg.resource
    def days() -> Iterator[Callable[[str], Any]]:
        """Opens a day of the inbox once for all the steps of a run."""
        from eanbs.operations.day import Day

        with ExitStack() as stack:
            yield cache(lambda name: stack.enter_context(Day(workspace, Params.load(workspace.params).nightly, name)))

    return days


def _release_asset(workspace: Workspace, last_stage: dg.AssetsDefinition) -> dg.AssetsDefinition:
    @dg.asset(deps=[last_stage])
    def release(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Makes the model current, unless it is clearly worse than TF-IDF or the current release on new posts."""
        with failing_clearly(SOURCE):
            is_trained = ran_in_this_run(context, last_stage.key)
            current = release_model(workspace) if is_trained else retrain_and_release(workspace, context.log.info)
        return dg.MaterializeResult(data_version=dg.DataVersion(current.name), metadata=release_figures(current))

    return release


def _scores_asset(
    workspace: Workspace, release: dg.AssetsDefinition, days: dg.DailyPartitionsDefinition
) -> dg.AssetsDefinition:
    checks = [
        dg.AssetCheckSpec(name, asset="daily_scores", description=text, partitions_def=days)
        for name, text in DAY_CHECKS.items()
    ]

    @dg.asset(
        deps=[release],
        partitions_def=days,
        check_specs=checks,
        kinds={"onnx"},
        required_resource_keys={"days"},
    )
    def daily_scores(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The scores of one day's folder in the inbox, by the release that was current."""
        from eanbs.operations.inbox import BadInput, score_day

        try:
            # One day at a time: each uses every core, and two runs of one day would share its parts.
            with locked(workspace, "scoring"):
                current = current_release(workspace)
                day = score_day(context.resources.days(context.partition_key), current)
        except EanbsError as error:
            if isinstance(error, BadInput):
                yield dg.AssetCheckResult(check_name="input", passed=False, description=str(error))
            raise dg.Failure(str(error)) from None
        yield dg.MaterializeResult(
            metadata={
                "path": dg.MetadataValue.path(day.path),
                "release": current.name,
                "model": model_id(current.bundle),
                "dagster/row_count": sum(day.statuses.values()),
                "verdicts": day.verdicts,
                "unfamiliar_share": day.unfamiliar_share,
                **day.statuses,
            },
            check_results=[
                dg.AssetCheckResult(
                    check_name=name,
                    passed=not result.problems,
                    description="; ".join(result.problems) or None,
                    metadata=result.details,
                )
                for name, result in day.checks.items()
            ],
        )

    return daily_scores
