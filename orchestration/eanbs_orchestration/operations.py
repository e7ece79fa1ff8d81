"""The assets that operate a workspace: the current release, and each day's scores."""

import json
import warnings
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from eanbs.bundle import model_id
from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.operations.arrivals import days_in
from eanbs.operations.releases import Releases
from eanbs.workspace import Workspace
from eanbs_orchestration import runner
from eanbs_orchestration.sensors import inbox_sensor, labels_sensor
from eanbs_orchestration.workflows import retrain_and_release

DAY_CHECKS = {
    "input": "Great Expectations: the day has readable posts, with proper ids and something to score.",
    "images": "Few of the images that the posts name are unusable.",
    "drift": "Scores, modalities, text lengths and scripts are like those of the model's held-out posts.",
}


def nightly_definitions(workspace: Workspace, params: Params, stages: Sequence[dg.AssetsDefinition]) -> dg.Definitions:
    last_week = datetime.now(UTC).date() - timedelta(days=7)
    first = min([last_week, *days_in(workspace.root / params.nightly.inbox), *days_in(workspace.scores)])
    days = dg.DailyPartitionsDefinition(start_date=first.isoformat(), end_offset=1)
    release = _release_asset(workspace, stages[-1])
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # For checks with partitions.
        scores = _scores_asset(workspace, release, days)
    retrain = dg.define_asset_job("retrain", [*stages, release], description="The stale stages, then the release gate.")
    score_day = dg.define_asset_job("score_day", [scores], description="Scores and checks one day of the inbox.")
    return dg.Definitions(
        assets=[release, scores],
        jobs=[retrain, score_day],
        sensors=[labels_sensor(workspace, retrain), inbox_sensor(workspace, score_day, days)],
    )


def _release_asset(workspace: Workspace, export: dg.AssetsDefinition) -> dg.AssetsDefinition:
    @dg.asset(group_name="nightly", deps=[export])
    def release(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Makes the model current, unless it is clearly worse than TF-IDF or the current release on new posts."""
        from eanbs.operations.gate import Refused

        try:
            current = retrain_and_release(workspace, context.log.info)
        except EanbsError as error:
            raise dg.Failure(str(error), error.evidence if isinstance(error, Refused) else None) from None
        metadata = {"release": current.name, **json.loads(current.record.read_bytes())}
        return dg.MaterializeResult(data_version=dg.DataVersion(current.name), metadata=metadata)

    return release


def _scores_asset(
    workspace: Workspace, release: dg.AssetsDefinition, days: dg.DailyPartitionsDefinition
) -> dg.AssetsDefinition:
    checks = [
        dg.AssetCheckSpec(name, asset="daily_scores", description=text, partitions_def=days)
        for name, text in DAY_CHECKS.items()
    ]

    @dg.asset(group_name="nightly", deps=[release], partitions_def=days, check_specs=checks, kinds={"onnx"})
    def daily_scores(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The scores of one day's folder in the inbox, by the release that was current."""
        from eanbs.operations.inbox import BadInput, score_day

        try:
            # One day at a time: each uses every core, and two runs of one day would share its parts.
            with runner.locked(workspace, "scoring"):
                if not (current := Releases(workspace).current()):
                    raise EanbsError("There is no release to score with. Run the job `retrain`, or `eanbs release`.")
                day = score_day(workspace, Params.load(workspace.params).nightly, context.partition_key, current)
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
