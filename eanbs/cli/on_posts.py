"""The commands that fetch, score, match and review posts. They need no workspace."""

from pathlib import Path
from typing import Annotated

import typer

from eanbs.cli.options import (
    Bundle,
    Columns,
    Device,
    Encoding,
    FakeLabels,
    FakeShare,
    Format,
    Host,
    Images,
    Keep,
    Port,
    Posts,
    Precision,
    RealLabels,
    Scheduler,
    SkippedLabels,
    parse_columns,
    require_pipeline,
    source_from,
)


def score(
    posts: Posts,
    model: Bundle,
    out: Annotated[str, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    device: Device = "auto",
    precision: Precision = "auto",
    scheduler: Scheduler = None,
    fake_share: FakeShare = None,
    keep: Keep = None,
) -> None:
    """Score posts with a bundle.

    It writes one row for each input row, in order. If interrupted, rerun it to resume.
    """
    from eanbs.scoring.batch import score_file
    from eanbs.scoring.detector import Detector

    score_file(
        source_from(posts, format, images, columns, encoding),
        Detector.load(model, device, precision, fake_share, lazy=True),
        out,
        scheduler,
        keep or (),
    )


def fetch(
    posts: Posts,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder for the images and the table that names them.")],
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    keep: Keep = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="Allow this private or loopback host.")
    ] = None,
    rate: Annotated[float, typer.Option(min=0.01, help="Maximum requests per second per host.")] = 20,
) -> None:
    """Download the images that posts link to. If interrupted, rerun it to resume."""
    from eanbs.fetching import job

    job.fetch(source_from(posts, format, images, columns, encoding), out, allow_host or (), rate, keep or ())


def evaluate(
    posts: Posts,
    models: Annotated[list[Path], typer.Option("--model", metavar="BUNDLE", help="The bundle. Repeat to compare two.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder for report.html and metrics.json.")],
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    fake: FakeLabels = None,
    real: RealLabels = None,
    skip: SkippedLabels = None,
    device: Device = "auto",
    precision: Precision = "auto",
    fake_share: Annotated[
        float | None, typer.Option(help="The prevalence of fakes for the verdicts. [default: as observed]")
    ] = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
    budget: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Count the fakes among the N top scores. [default: 10%]")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare with this column's scores, higher for fake.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Break the metrics down by this column.")] = None,
) -> None:
    """Evaluate a bundle on labelled posts. With two models, test whether they differ significantly."""
    require_pipeline()
    from eanbs.evaluation.bundles import Analyses, evaluate_bundles
    from eanbs.scoring.detector import Detector

    source = source_from(posts, format, images, columns, encoding).model_copy(
        update={"fake": fake or [], "real": real or [], "skip": skip or []}
    )
    detectors = [Detector.load(model, device, precision, lazy=True) for model in models]
    evaluate_bundles(source, detectors, out, fake_share, keep or (), scheduler, Analyses(budget, against, by))


def review(
    posts: Posts,
    out: Annotated[Path, typer.Option(metavar="DESK", help="The desk's folder, which is created if missing.")],
    model: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Rank the posts with this bundle.")] = None,
    index: Annotated[Path | None, typer.Option("--index", metavar="INDEX", help="Show matching fact-checks.")] = None,
    seen: Annotated[
        Path | None,
        typer.Option(metavar="WORKSPACE", help="Show copies among the labelled posts of this workspace or release."),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, help="Cards to review today. [default: the current setting, or 200]"),
    ] = None,
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    device: Device = "auto",
    precision: Precision = "auto",
    fake_share: FakeShare = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
    retention_days: Annotated[
        int | None, typer.Option(min=1, metavar="DAYS", help="Delete unmarked posts added over DAYS days ago.")
    ] = None,
) -> None:
    """Add posts to a desk, for fact-checkers to work through."""
    from eanbs.desk.adding import addition
    from eanbs.desk.adding.tools import Tools
    from eanbs.scoring.detector import Detector

    tools = Tools.of(Detector.load(model, device, precision, fake_share, lazy=True) if model else None, index)
    today = addition.Addition(tools, seen, budget=budget, retention_days=retention_days)
    addition.review(source_from(posts, format, images, columns, encoding), out, today, keep or (), scheduler)


def desk(
    folder: Annotated[Path, typer.Argument(metavar="DESK", help="The folder that `eanbs review` wrote.")],
    port: Port = 8001,
    host: Host = "127.0.0.1",
) -> None:
    """Serve a desk to its reviewers' browsers."""
    from eanbs.desk.work.app import serve_desk

    serve_desk(folder, host, port)


def index(
    fact_checks: Annotated[
        list[Path], typer.Argument(metavar="FACT_CHECKS", help="ClaimReview JSON, saved HTML pages, or tables.")
    ],
    out: Annotated[Path, typer.Option(metavar="INDEX", help="The index's folder, which is created if missing.")],
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="FIELD=NAME", help="A table's column, as in claim=Statement."),
    ] = None,
) -> None:
    """Add published fact-checks to an index."""
    require_pipeline()
    from eanbs_export.index import build_index

    build_index(fact_checks, out, columns=parse_columns(columns))


def match(
    posts: Posts,
    index: Annotated[Path, typer.Option("--index", metavar="INDEX", help="The folder that `eanbs index` wrote.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    scheduler: Scheduler = None,
    keep: Keep = None,
) -> None:
    """Find up to five fact-checks for each post. If interrupted, rerun it to resume."""
    from eanbs.fact_checks.job import match_file

    match_file(source_from(posts, format, images, columns, encoding), index, out, scheduler, keep or ())


def serve(
    model: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Score posts with this bundle.")] = None,
    index: Annotated[Path | None, typer.Option("--index", metavar="INDEX", help="Match posts with this index.")] = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    device: Device = "auto",
    precision: Precision = "auto",
    fake_share: FakeShare = None,
) -> None:
    """Score and match posts over HTTP. It reloads when releases/current or the index changes."""
    from eanbs.scoring.detector import Detector
    from eanbs.serving import app

    app.serve(model, lambda folder: Detector.load(folder, device, precision, fake_share), host, port, index)
