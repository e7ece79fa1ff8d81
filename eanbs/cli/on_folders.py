"""The commands that inspect and maintain what eanbs has stored."""

from pathlib import Path
from typing import Annotated

import typer

from eanbs.cli.options import require_pipeline
from eanbs.errors import EanbsError


def status(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A workspace, bundle, index or desk.")] = Path(),
) -> None:
    """Say what a folder holds, what is stale, and what takes the disk."""
    from eanbs.operations.status import describe, describe_disk
    from eanbs.workspace import Workspace

    if (workspace := Workspace(folder.resolve())).params.is_file():
        require_pipeline()
        from eanbs_orchestration.status import describe_workspace

        lines = describe_workspace(workspace)
    else:
        lines = describe(folder)
    for title, text in (lines | describe_disk(folder)).items():
        typer.echo(f"{title + ':':14}{text}")


def forget(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER", help="Workspaces and desks.")],
    ids: Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="A post's id. Repeatable.")] = None,
    file: Annotated[Path | None, typer.Option("--ids", metavar="FILE", help="A file with an id on each line.")] = None,
    text: Annotated[str, typer.Option(metavar="WORDS", help="Only forget posts whose text has these words.")] = "",
    every_match: Annotated[
        bool, typer.Option("--every-match", help="If an id names several posts, forget them all.")
    ] = False,
) -> None:
    """Remove some posts' texts and pictures for good.

    If interrupted, rerun it to finish.
    """
    from eanbs.operations import forgetting
    from eanbs.sources.files.text_files import read_lines
    from eanbs.sources.forgotten import ForgetRequest
    from eanbs.workspace import Workspace

    if any(Workspace(folder).params.exists() for folder in folders):
        require_pipeline()
    if not (named := {id.strip() for id in (*(ids or ()), *(read_lines(file, None) if file else ()))} - {""}):
        raise EanbsError("Name the posts with --id ID or --ids FILE.")
    forgetting.forget(folders, ForgetRequest(named, text), every_match)


def recover(
    folder: Annotated[Path, typer.Argument(metavar="DESK", help="The folder that `eanbs review` wrote.")],
    model: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Needed only if posts.sqlite is lost.")] = None,
    index: Annotated[
        Path | None, typer.Option("--index", metavar="INDEX", help="Use this index's encoders in place of a bundle's.")
    ] = None,
) -> None:
    """Bring a damaged desk back from the files that are left.

    Stop its server first.
    """
    from eanbs.desk.adding import recovery
    from eanbs.desk.adding.tools import Tools
    from eanbs.scoring.detector import Detector

    recovery.recover(folder, lambda: Tools.of(Detector.load(model, lazy=True) if model else None, index))
