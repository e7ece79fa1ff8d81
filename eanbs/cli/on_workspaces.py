"""The commands that make, run and release a workspace."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eanbs.cli.options import (
    Columns,
    Encoding,
    FakeLabels,
    Folder,
    Format,
    Images,
    RealLabels,
    Scheduler,
    SkippedLabels,
    parse_pairs,
    require_pipeline,
    source_from,
    start_logging,
)
from eanbs.errors import VERBOSE, EanbsError
from eanbs.jobs.cluster import SCHEDULER

if TYPE_CHECKING:
    from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

NewSample = Annotated[bool, typer.Option("--new-sample", help="Resample the feed from the inbox's latest days.")]


def demo(folder: Folder = Path("demo")) -> None:
    """Try the whole product on synthetic posts.

    It runs every stage, scores new posts and puts them on a desk.
    """
    require_pipeline()
    from eanbs.config import Source
    from eanbs.demo import FAKE_SHARE
    from eanbs.desk.adding import addition
    from eanbs.desk.adding.tools import Tools
    from eanbs.scoring.batch import score_file
    from eanbs.scoring.detector import Detector
    from eanbs_orchestration.creation import create_demo

    log.info("The demo's posts and pictures are synthetic. Its metrics say nothing about real posts.")
    workspace = create_demo(folder)
    run(folder)
    log.info("The demo's posts are %.0f%% fakes, so it scores with --fake-share %s.", 100 * FAKE_SHARE, FAKE_SHARE)
    posts = Source(path=str(workspace.demo_data / "new_posts.csv"))
    detector = Detector.load(workspace.bundle, fake_share=FAKE_SHARE, lazy=True)
    score_file(posts, detector, str(workspace.root / "scores.csv"))
    addition.review(posts, folder / "desk", addition.Addition(Tools.of(detector, None), workspace.root))
    log.info("Open the reports in %s, or see the pipeline with: eanbs ui %s", workspace.report.parent, folder)


def init(
    context: typer.Context,
    folder: Folder,
    data: Annotated[list[str], typer.Option(metavar="PATH...", help="Labelled posts. A later table's label wins.")],
    feed: Annotated[
        list[str] | None, typer.Option(metavar="POSTS", help="Unlabelled posts like those that you will score.")
    ] = None,
    format: Format = "table",
    recipe: Annotated[str, typer.Option(metavar="aligned|paper|small", help="The encoders and settings.")] = "aligned",
    images: Images = None,
    columns: Columns = None,
    encoding: Encoding = None,
    fake: FakeLabels = None,
    real: RealLabels = None,
    skip: SkippedLabels = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A parameter.")] = None,
) -> None:
    """Make a workspace for labelled posts."""
    require_pipeline()
    from eanbs.config import parse_setting
    from eanbs_orchestration.creation import create

    if context.args and (len(data) > 1 or feed):
        raise EanbsError("The order of the sources is unclear. Give each table its own --data or --feed.")
    labels = {"fake": fake or [], "real": real or [], "skip": skip or []}
    sources = [
        source_from(path, format, images, columns, encoding).model_copy(update=labels) for path in data + context.args
    ]
    values = {key: parse_setting(value) for key, value in parse_pairs(settings, "--set KEY=VALUE").items()}
    workspace = create(folder, sources, recipe, values | ({"feed": feed} if feed else {}))
    log.info("Wrote %s. Next: eanbs run %s", workspace.params, folder)


def run(
    folder: Folder = Path(),
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    scheduler: Scheduler = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None, typer.Option(help="auto takes CUDA where it works. [default: auto]")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also show DVC's output and each epoch.")] = False,
    new_sample: NewSample = False,
) -> None:
    """Run the stages that are stale, as `dvc repro` does."""
    workspace = _workspace(folder)
    from eanbs.config import Params
    from eanbs.runtime import DEVICE
    from eanbs_orchestration import stages, summaries
    from eanbs_orchestration.dvc import runner

    # Each stage is a process of its own.
    settings = {SCHEDULER: scheduler, DEVICE: device, VERBOSE: "1" if verbose else None}
    os.environ.update({name: value for name, value in settings.items() if value})
    start_logging()
    if until:
        stages.find_stage(until, Params.load(workspace.params))
    if not runner.bring_up_to_date(workspace, until, new_sample=new_sample):
        raise typer.Exit(1)
    log.info("%s", summaries.result(workspace, until))


def ui(folder: Folder = Path(), port: int = 3000) -> None:
    """Show the pipeline in Dagster, on loopback."""
    workspace = _workspace(folder)
    from eanbs_orchestration.dagster.ui import start

    start(workspace, port)


def release(folder: Folder = Path(), new_sample: NewSample = False) -> None:
    """Retrain, and release the model unless it is clearly worse."""
    workspace = _workspace(folder)
    from eanbs_orchestration.workflows import retrain_and_release

    retrain_and_release(workspace, new_sample=new_sample)


def rollback(
    folder: Folder = Path(),
    to: Annotated[int | None, typer.Option(metavar="NUMBER", help="The release to make current.")] = None,
) -> None:
    """Go back to the release that the current one replaced."""
    from eanbs.operations.releases import Releases
    from eanbs.workspace import Workspace

    current = Releases(Workspace(folder.resolve())).roll_back(to)
    log.info("The current release is %s.", current.name)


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
    """Rerun the paper's experiments.

    These are its baselines, ablations and figures. Finished runs are kept.
    """
    workspace = _workspace(folder)
    from eanbs_orchestration.workflows import prepare_and_compare

    prepare_and_compare(workspace, models or [], seeds or [], studies or [], Path.cwd())


def stage(name: str) -> None:
    """Run one stage in the current workspace, stale or not. DVC calls this."""
    os.environ.setdefault("TQDM_DELAY", "0" if os.environ.get(VERBOSE) else "3")  # Short work needs no bar.
    workspace = _workspace(Path())
    from eanbs_orchestration.dvc.stage_process import run_stage

    run_stage(workspace, name)


def _workspace(folder: Path) -> "Workspace":
    require_pipeline()
    from eanbs.workspace import Workspace

    return Workspace(folder.resolve())
