"""The daily-partitioned assets of the inbox: scores, matches with fact-checks, and the desk."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import dagster as dg

from eanbs.bundle import model_id
from eanbs.config import Params
from eanbs.errors import NIGHTLY, EanbsError
from eanbs.operations.releases import Release, Releases
from eanbs.workspace import Workspace
from eanbs_orchestration.dagster.scope import NO_VALUE, Scope, failing_clearly
from eanbs_orchestration.dagster.structure import Structure
from eanbs_orchestration.dvc import dvc_setup

DAY_CHECKS = {
    "input": "Great Expectations: the day has readable posts, with proper ids and something to score.",
    "images": "The tables have an image column, and few of the images that it names are unusable.",
    "drift": "Scores, modalities, text lengths and scripts are like those of the model's held-out posts.",
}


def daily_assets(scope: Scope, structure: Structure, days: dg.DailyPartitionsDefinition) -> list[dg.AssetsDefinition]:
    """Define the daily scores, and the index, matches and desk if the workspace has them."""
    workspace, resource = scope.workspace, scope.name("eanbs_days")
    asset = partial(dg.asset, key_prefix=list(scope.prefix) or None, group_name=scope.group, dagster_type=NO_VALUE)
    daily: Any = partial(asset, partitions_def=days, resource_defs={resource: _days_resource(workspace)})

    def day_of(context: dg.AssetExecutionContext) -> Any:
        return getattr(context.resources, resource)(context.partition_key)

    def daily_scores(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The scores of one day's folder in the inbox, by the release that was current."""
        yield from _score(workspace, partial(day_of, context))

    def fact_check_index() -> Iterator[Any]:
        """The index of the fact-checks in `nightly.fact_checks`. Only new ones cost work."""
        from eanbs_export.index import build_index

        with failing_clearly(NIGHTLY), workspace.lock("scoring"):
            files = [workspace.root / name for name in Params.load(workspace.params).nightly.fact_checks]
            count = build_index(files, workspace.index, keep_others=False)
        yield dg.MaterializeResult(metadata={"fact_checks": count})

    def daily_matches(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Up to five fact-checks for each of a day's posts."""
        from eanbs.operations.day import match_day

        with failing_clearly(NIGHTLY), workspace.lock("scoring"):
            path, flagged = match_day(day_of(context), _current_release(workspace))
        yield dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(path), "same_claim": flagged})

    def desk(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """A day's posts, as cards on the desk. Serve it with `eanbs desk`."""
        from eanbs.operations.day import add_day_to_desk

        with failing_clearly(NIGHTLY), workspace.lock("scoring"):
            if not (day := day_of(context)).settings.desk:
                raise EanbsError("The desk needs `nightly.desk` in params.yaml.")
            cards = add_day_to_desk(day, _current_release(workspace))
            dvc_setup.refresh(workspace)  # From now on, DVC watches this desk's marks.
        yield dg.MaterializeResult(metadata={"new_cards": cards, "path": str(workspace.root / day.settings.desk)})

    scores, index = scope.key("daily_scores"), scope.key("fact_check_index")
    # Dagster warns that partitioned asset checks are a preview, and that per-asset resources are in beta.
    with warnings.catch_warnings(action="ignore"):
        checks = [
            dg.AssetCheckSpec(name, asset=scores, description=text, partitions_def=days)
            for name, text in DAY_CHECKS.items()
        ]
        assets = [daily(deps=[scope.key("release")], check_specs=checks, kinds={"onnx"})(daily_scores)]
        if structure.has_fact_checks:
            assets += [asset()(fact_check_index), daily(deps=[index, scores])(daily_matches)]
        if structure.has_desk:
            assets.append(daily(deps=[scores])(desk))
    return assets


def _days_resource(workspace: Workspace) -> dg.ResourceDefinition:
    @dg.resource
    def days() -> Iterator[Callable[[str], Any]]:
        """Opens a day of the inbox once for all the steps of a run."""
        from eanbs.operations.day import Day

        with ExitStack() as stack:
            yield cache(lambda name: stack.enter_context(Day(workspace, Params.load(workspace.params).nightly, name)))

    return days


def _current_release(workspace: Workspace) -> Release:
    if not (current := Releases(workspace).current()):
        raise EanbsError("There is no release to score with. Run the job `retrain`, or `eanbs release`.")
    return current


def _score(workspace: Workspace, open_day: Callable[[], Any]) -> Iterator[Any]:
    from eanbs.operations.day import BadInput, score_day

    try:
        # One day at a time: each uses every core, and two runs of one day would share its checkpoints.
        with workspace.lock("scoring"):
            current = _current_release(workspace)
            day = score_day(open_day(), current)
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
