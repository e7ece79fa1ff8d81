"""Dagster jobs that are not stages."""

import dagster as dg
from pydantic import Field

from eanbs.config import Source
from eanbs.errors import LAUNCHPAD, SOURCE
from eanbs.sources.files.locations import locate
from eanbs_orchestration.dagster.results import report_url
from eanbs_orchestration.dagster.scope import Scope, failing_clearly
from eanbs_orchestration.stages import RELATIVE
from eanbs_orchestration.workflows import prepare_and_compare


class ScoreConfig(dg.Config):
    posts: str = Field(description="A table, or a published set's folder. Relative paths start at the workspace.")
    out: str = Field(default="scores/scores.parquet", description="A .parquet, .csv or .jsonl file.")
    model: str = "bundle"
    format: str = "table"
    images: str | None = None
    columns: dict[str, str] = Field(default={}, description="Column names by role, as in `text: body`.")
    encoding: str | None = None
    keep: list[str] = Field(default=[], description="Columns to carry into the scores.")
    device: str = "auto"
    precision: str = "auto"
    scheduler: str | None = None
    fake_share: float | None = None


def scoring_job(scope: Scope, example: str) -> dg.JobDefinition:
    @dg.op(name=scope.name("score"), out=dg.Out(dg.Nothing))
    def score(context: dg.OpExecutionContext, config: ScoreConfig) -> None:
        from eanbs.scoring.batch import score_file
        from eanbs.scoring.detector import Detector

        root = scope.workspace.root
        with failing_clearly(LAUNCHPAD):
            source = Source.checked(
                {
                    "path": str(locate(config.posts, root)),
                    "images": config.images and str(locate(config.images, root)),
                    **config.model_dump(include={"format", "columns", "encoding"}),
                }
            )
            detector = Detector.load(root / config.model, config.device, config.precision, config.fake_share, lazy=True)
            out = str(locate(config.out, root))
            statuses = score_file(source, detector, out, config.scheduler, config.keep)
        context.add_output_metadata({"out": dg.MetadataValue.path(out), **statuses})

    @dg.job(
        name=scope.name("score_posts"),
        description="Scores a table of posts with a bundle.",
        config=dg.RunConfig({score.name: ScoreConfig(posts=example)}),
        executor_def=dg.in_process_executor,
    )
    def score_posts() -> None:
        score()

    return score_posts


class CompareConfig(dg.Config):
    models: list[str] = Field(default=[], description="Names, or files from the workspace. By default, all.")
    seeds: list[int] = Field(default=[], description="By default, the workspace's.")
    studies: list[str] = Field(default=[], description="By default all, unless models are named.")


def comparison_job(scope: Scope) -> dg.JobDefinition:
    workspace = scope.workspace

    @dg.op(name=scope.name("experiments"), out=dg.Out(dg.Nothing))
    def experiments(context: dg.OpExecutionContext, config: CompareConfig) -> None:
        with failing_clearly(SOURCE):
            prepare_and_compare(
                workspace, config.models, config.seeds, config.studies, workspace.root, context.log.info
            )
        url = report_url(RELATIVE.comparison / "index.html")
        table = (workspace.comparison / "table.md").read_text(encoding="utf-8")
        context.add_output_metadata(
            {
                "out": dg.MetadataValue.url(url) if url else dg.MetadataValue.path(workspace.comparison),
                "table": dg.MetadataValue.md(table),
            }
        )

    @dg.job(
        name=scope.name("compare"),
        description="Reruns the paper's experiments, as `eanbs compare` does.",
        executor_def=dg.in_process_executor,
    )
    def compare() -> None:
        experiments()

    return compare
