"""Dagster jobs that are not stages."""

import dagster as dg
from pydantic import Field

from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace


class ScoreConfig(dg.Config):
    posts: str = Field(description="A table, or a published set's folder. Relative paths start at the workspace.")
    out: str = Field(default="scores/scores.parquet", description="A .parquet, .csv or .jsonl file.")
    model: str = "bundle"
    format: str = "table"
    images: str | None = None
    device: str = "auto"
    fake_share: float | None = None


def scoring_job(workspace: Workspace, example: str) -> dg.JobDefinition:
    @dg.op
    def score(context: dg.OpExecutionContext, config: ScoreConfig) -> None:
        from eanbs.scoring.batch import score_file

        root = workspace.root
        images = config.images and str(root / config.images)
        source = Source.model_validate({"path": str(root / config.posts), "format": config.format, "images": images})
        try:
            statuses = score_file(source, root / config.model, root / config.out, config.device, config.fake_share)
        except EanbsError as error:
            raise dg.Failure(str(error)) from None
        context.add_output_metadata({"out": dg.MetadataValue.path(root / config.out), **statuses})

    @dg.job(
        description="Scores a table of posts with a bundle.", config=dg.RunConfig({"score": ScoreConfig(posts=example)})
    )
    def score_posts() -> None:
        score()

    return score_posts
