"""Dagster jobs that are not stages."""

import dagster as dg
from pydantic import Field

from eanbs.config import Source
from eanbs.data.locations import locate
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace


class ScoreConfig(dg.Config):
    posts: str = Field(description="A table, or a published set's folder. Relative paths start at the workspace.")
    out: str = Field(default="scores/scores.parquet", description="A .parquet, .csv or .jsonl file.")
    model: str = "bundle"
    format: str = "table"
    images: str | None = None
    device: str = "auto"
    precision: str = "auto"
    scheduler: str | None = None
    fake_share: float | None = None


def scoring_job(workspace: Workspace, example: str) -> dg.JobDefinition:
    @dg.op
    def score(context: dg.OpExecutionContext, config: ScoreConfig) -> None:
        from eanbs.scoring.batch import score_file
        from eanbs.scoring.chunks import Scorer

        root = workspace.root
        try:
            images = config.images and str(locate(config.images, root))
            source = Source.checked(
                {"path": str(locate(config.posts, root)), "format": config.format, "images": images}
            )
            scorer = Scorer.of(root / config.model, config.device, config.precision, config.fake_share)
            statuses = score_file(source, scorer, out := str(locate(config.out, root)), config.scheduler)
        except EanbsError as error:
            raise dg.Failure(str(error)) from None
        context.add_output_metadata({"out": dg.MetadataValue.path(out), **statuses})

    @dg.job(
        description="Scores a table of posts with a bundle.", config=dg.RunConfig({"score": ScoreConfig(posts=example)})
    )
    def score_posts() -> None:
        score()

    return score_posts
