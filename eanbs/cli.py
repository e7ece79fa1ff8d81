"""The command line. Each command imports what it needs, so that `--help` is instant."""

import importlib.util
import logging
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eanbs.cluster import SCHEDULER
from eanbs.errors import EanbsError

if TYPE_CHECKING:
    from eanbs.config import Source
    from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

app = typer.Typer(
    help="Learn to flag fake posts (text plus image), and score new ones.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The workspace.")]
Posts = Annotated[str, typer.Argument(metavar="POSTS", help="A table, a folder of tables or a published set.")]
Format = Annotated[Literal["table", "mediaeval", "weibo"], typer.Option(help="A table, or a set as published.")]
Images = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where image paths start. [default: the table's folder]")
]
Columns = Annotated[list[str] | None, typer.Option("--column", metavar="ROLE=NAME", help="A role's column or path.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="A text table's encoding. [default: detected]")]
FakeLabels = Annotated[list[str] | None, typer.Option("--fake", metavar="VALUE", help="A label that means fake.")]
RealLabels = Annotated[list[str] | None, typer.Option("--real", metavar="VALUE", help="A label that means real.")]
Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column or a path to carry into the output.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
Host = Annotated[str, typer.Option(help="Any address but loopback needs a token in EANBS_TOKEN.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the encoding over this Dask cluster.")]
Bundle = Annotated[Path, typer.Option("--model", metavar="BUNDLE", help="The bundle's folder.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes CUDA where it works.")]
Precision = Annotated[
    Literal["auto", "fp32", "fp16", "int8"], typer.Option(help="auto takes the fastest that passed its checks.")
]
FakeShare = Annotated[
    float | None, typer.Option(help="The share of fakes that you expect, such as 0.02. It tightens the verdicts.")
]


@app.command()
def demo(folder: Folder = Path("demo")) -> None:
    """Generate a small synthetic set, run every stage, score new posts and put them on a desk."""
    _require_pipeline()
    from eanbs.config import Source
    from eanbs.desk import adding
    from eanbs.desk.tools import Tools
    from eanbs.scoring.batch import score_file
    from eanbs.scoring.chunks import Scorer
    from eanbs_orchestration.creation import create_demo

    log.info("The demo's posts and pictures are synthetic. Its metrics say nothing about real posts.")
    workspace = create_demo(folder)
    run(folder)
    posts, scorer = Source(path=str(workspace.demo_data / "new_posts.csv")), Scorer.of(workspace.bundle)
    score_file(posts, scorer, str(workspace.root / "scores.csv"))
    adding.review(posts, folder / "desk", adding.Addition(Tools.of(scorer, None), workspace.root))
    log.info("Open the reports in %s, or see the pipeline with: eanbs ui %s", workspace.report.parent, folder)


@app.command(context_settings={"allow_extra_args": True})
def init(
    context: typer.Context,
    folder: Folder,
    data: Annotated[list[str], typer.Option(metavar="PATH...", help="Labelled posts. Of two labels, the later wins.")],
    format: Format = "table",
    recipe: Annotated[str, typer.Option(metavar="aligned|paper|small", help="The encoders and settings.")] = "aligned",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    fake: FakeLabels = None,
    real: RealLabels = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A parameter.")] = None,
) -> None:
    """Make a workspace for labelled posts."""
    _require_pipeline()
    from eanbs.config import parse_setting
    from eanbs_orchestration.creation import create

    if context.args and len(data) > 1:
        raise EanbsError("The order of the sources is unclear. Put all after one --data, or give each its own.")
    labels = {"fake": fake or [], "real": real or []}
    sources = [
        _source(path, format, images, columns, encoding).model_copy(update=labels) for path in data + context.args
    ]
    values = {key: parse_setting(value) for key, value in _pairs(settings, "--set KEY=VALUE").items()}
    workspace = create(folder, sources, recipe, values)
    log.info("Wrote %s. Next: eanbs run %s", workspace.params, folder)


@app.command()
def run(
    folder: Folder = Path(),
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the stages that are stale, as `dvc repro` does."""
    workspace = _workspace(folder)
    if scheduler:
        os.environ[SCHEDULER] = scheduler  # Each stage is a process of its own.
    from eanbs.config import Params
    from eanbs_orchestration import runner, stages

    if until:
        stages.find_stage(until, Params.load(workspace.params))
    if not runner.bring_up_to_date(workspace, until):
        raise typer.Exit(1)


@app.command()
def ui(folder: Folder = Path(), port: int = 3000) -> None:
    """Show the pipeline in Dagster, on loopback."""
    workspace = _workspace(folder)
    from eanbs_orchestration.ui import start

    start(workspace, port)


@app.command()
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
    """Score posts with a bundle: one row for each input row, in order. After a kill, the same command resumes."""
    from eanbs.scoring.batch import score_file
    from eanbs.scoring.chunks import Scorer

    score_file(
        _source(posts, format, images, columns, encoding),
        Scorer.of(model, device, precision, fake_share),
        out,
        scheduler,
        keep or (),
    )


@app.command()
def fetch(
    posts: Posts,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder for the images and the table that names them.")],
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    keep: Keep = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A host to ask though its address is private or loopback.")
    ] = None,
    rate: Annotated[float, typer.Option(min=0.01, help="The most requests a second to one host.")] = 20,
) -> None:
    """Download the images that posts link to. After a kill, the same command resumes."""
    from eanbs.fetching import job

    job.fetch(_source(posts, "table", images, columns, encoding), out, allow_host or (), rate, keep or ())


@app.command()
def evaluate(
    posts: Posts,
    models: Annotated[list[Path], typer.Option("--model", metavar="BUNDLE", help="Give a second one to compare.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder for report.html and metrics.json.")],
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    fake: FakeLabels = None,
    real: RealLabels = None,
    device: Device = "auto",
    precision: Precision = "auto",
    fake_share: FakeShare = None,
) -> None:
    """Measure a bundle on labelled posts. With two bundles, say whether they differ beyond the noise."""
    _require_pipeline()
    from eanbs.evaluation.bundles import evaluate_bundles
    from eanbs.scoring.chunks import Scorer

    source = _source(posts, format, images, columns, encoding).model_copy(
        update={"fake": fake or [], "real": real or []}
    )
    evaluate_bundles(source, [Scorer.of(model, device, precision, fake_share) for model in models], out)


@app.command()
def review(
    posts: Posts,
    out: Annotated[Path, typer.Option(metavar="DESK", help="The desk's folder, which is made if need be.")],
    model: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Rank the posts with this bundle.")] = None,
    index: Annotated[Path | None, typer.Option("--index", metavar="INDEX", help="Show matching fact-checks.")] = None,
    seen: Annotated[
        Path | None, typer.Option(metavar="WORKSPACE", help="Show copies among this workspace's labelled posts.")
    ] = None,
    budget: Annotated[int, typer.Option(min=1, max=10_000, help="The number of today's cards to deal.")] = 200,
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Add posts to a desk, at which fact-checkers work through them, claim by claim."""
    from eanbs.desk import adding
    from eanbs.desk.tools import Tools
    from eanbs.scoring.chunks import Scorer

    tools = Tools.of(Scorer.of(model, device, precision) if model else None, index)
    adding.review(_source(posts, format, images, columns, encoding), out, adding.Addition(tools, seen, budget=budget))


@app.command()
def desk(
    folder: Annotated[Path, typer.Argument(metavar="DESK", help="The folder that `eanbs review` wrote.")],
    port: Port = 8001,
    host: Host = "127.0.0.1",
) -> None:
    """Serve a desk to its reviewers' browsers."""
    from eanbs.desk.app import serve_desk

    serve_desk(folder, host, port)


@app.command()
def index(
    fact_checks: Annotated[list[Path], typer.Argument(metavar="FACT_CHECKS...", help="ClaimReview files or tables.")],
    out: Annotated[Path, typer.Option(metavar="INDEX", help="The index's folder, which is made if need be.")],
) -> None:
    """Add published fact-checks to an index, with which posts can be matched."""
    _require_pipeline()
    from eanbs_export.index import build_index

    build_index(fact_checks, out)


@app.command()
def match(
    posts: Posts,
    index: Annotated[Path, typer.Option("--index", metavar="INDEX", help="The folder that `eanbs index` wrote.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="A .parquet, .csv or .jsonl file.")],
    format: Format = "table",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    scheduler: Scheduler = None,
) -> None:
    """Find up to five fact-checks for each post. After a kill, the same command resumes."""
    from eanbs.fact_checks.job import match_file

    match_file(_source(posts, format, images, columns, encoding), index, out, scheduler)


@app.command()
def serve(
    model: Bundle,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    device: Device = "auto",
    precision: Precision = "auto",
    fake_share: FakeShare = None,
) -> None:
    """Score posts over HTTP. Given a workspace's releases/current, it follows each release and rollback."""
    from eanbs.scoring.detector import Detector
    from eanbs.serving import server

    server.serve(model, lambda folder: Detector.load(folder, device, precision, fake_share), host, port)


@app.command()
def release(folder: Folder = Path()) -> None:
    """Run the stale stages, and make the model the current release unless it is clearly worse than that."""
    workspace = _workspace(folder)
    from eanbs_orchestration.workflows import retrain_and_release

    retrain_and_release(workspace)


@app.command()
def rollback(
    folder: Folder = Path(),
    to: Annotated[int | None, typer.Option(metavar="NUMBER", help="Any release, later ones too.")] = None,
) -> None:
    """Go back to the release that the current one replaced."""
    from eanbs.operations.releases import Releases
    from eanbs.workspace import Workspace

    log.info("The current release is %s.", Releases(Workspace(folder.resolve())).roll_back(to).name)


@app.command()
def compare(
    folder: Folder = Path(),
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME|FILE", help="A model, or a file of yours. [default: all]"),
    ] = None,
    seeds: Annotated[list[int] | None, typer.Option("--seed", metavar="N", help="[default: the workspace's]")] = None,
    studies: Annotated[
        list[str] | None,
        typer.Option(
            "--study", metavar="events|learning_rate|optimiser", help="[default: all, unless --model is given]"
        ),
    ] = None,
) -> None:
    """Rerun the paper's experiments: baselines, ablations and figures. Finished runs are kept."""
    workspace = _workspace(folder)
    from eanbs_orchestration.workflows import prepare_and_compare

    prepare_and_compare(workspace, models or [], seeds or [], studies or [], Path.cwd())


@app.command(hidden=True)
def stage(name: str) -> None:
    """Run one stage in the current workspace, stale or not. DVC calls this."""
    workspace = _workspace(Path())
    from eanbs_orchestration.stage_process import run_stage

    run_stage(workspace, name)


def _require_pipeline() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "dvc", "dagster"))):
        raise EanbsError('This command needs the pipeline extra. In the checkout, run: pip install ".[pipeline]"')


def _workspace(folder: Path) -> "Workspace":
    _require_pipeline()
    from eanbs.workspace import Workspace

    return Workspace(folder.resolve())


def _source(path: str, format: str, images: str | None, columns: list[str] | None, encoding: str | None) -> "Source":
    from eanbs.config import Source

    named = _pairs(columns, "--column ROLE=NAME")
    return Source.checked({"path": path, "format": format, "images": images, "columns": named, "encoding": encoding})


def _pairs(options: list[str] | None, usage: str) -> dict[str, str]:
    if bad := [option for option in options or [] if "=" not in option]:
        raise EanbsError(f"Cannot read {bad[0]!r}. Write {usage}.")
    return {key.strip(): value for key, _, value in (option.partition("=") for option in options or [])}


def main() -> None:
    handler = logging.StreamHandler()
    for package in ("eanbs", "eanbs_export", "eanbs_orchestration"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    try:
        app()
    except (EanbsError, OSError) as error:
        sys.exit(f"Error: {error}")
