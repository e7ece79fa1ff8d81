"""The assets that follow a day's scores: its matches with fact-checks, and the desk."""

import dagster as dg

from eanbs.config import Params
from eanbs.errors import NIGHTLY, EanbsError
from eanbs.operations.locks import locked
from eanbs.operations.releases import Release, Releases
from eanbs.workspace import Workspace
from eanbs_orchestration import dvc_setup
from eanbs_orchestration.failures import failing_clearly


def current_release(workspace: Workspace) -> Release:
    if not (current := Releases(workspace).current()):
        raise EanbsError("There is no release to score with. Run the job `retrain`, or `eanbs release`.")
    return current


def matching_assets(workspace: Workspace, days: dg.DailyPartitionsDefinition) -> list[dg.AssetsDefinition]:
    @dg.asset
    def fact_check_index() -> dg.MaterializeResult[None]:
        """The index of the fact-checks in `nightly.fact_checks`. Only new ones cost work."""
        from eanbs_export.index import build_index

        with failing_clearly(NIGHTLY), locked(workspace, "scoring"):
            files = [workspace.root / name for name in Params.load(workspace.params).nightly.fact_checks]
            return dg.MaterializeResult(
                metadata={"fact_checks": build_index(files, workspace.index, keep_others=False)}
            )

    @dg.asset(
        deps=[fact_check_index, "daily_scores"],
        partitions_def=days,
        required_resource_keys={"days"},
    )
    def daily_matches(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Up to five fact-checks for each of a day's posts."""
        from eanbs.operations.follow_up import match_day

        with failing_clearly(NIGHTLY), locked(workspace, "scoring"):
            path, flagged = match_day(context.resources.days(context.partition_key), current_release(workspace))
        return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(path), "same_claim": flagged})

    return [fact_check_index, daily_matches]


def desk_asset(workspace: Workspace, days: dg.DailyPartitionsDefinition) -> dg.AssetsDefinition:
    @dg.asset(
        deps=["daily_scores"],
        partitions_def=days,
        required_resource_keys={"days"},
    )
    def desk(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """A day's posts, as cards on the desk. Serve it with `eanbs desk`."""
        from eanbs.operations.follow_up import add_day_to_desk

        with failing_clearly(NIGHTLY), locked(workspace, "scoring"):
            day = context.resources.days(context.partition_key)
            if not day.settings.desk:
                raise EanbsError("The desk needs `nightly.desk` in params.yaml.")
            cards = add_day_to_desk(day, current_release(workspace))
            dvc_setup.refresh(workspace)  # From now on, DVC watches this desk's marks.
        return dg.MaterializeResult(metadata={"new_cards": cards, "path": str(workspace.root / day.settings.desk)})

    return desk
