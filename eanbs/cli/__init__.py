"""The command line. Each command imports what it needs, so that `--help` is instant."""

import signal
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from eanbs.cli import on_folders, on_posts, on_workspaces
from eanbs.cli.options import start_logging
from eanbs.cores import limit_native_threads
from eanbs.errors import EanbsError

app = typer.Typer(
    help="Learn to flag fake posts (text plus image), and score new ones.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Command(TyperCommand):
    def get_params(self, context: Any) -> list[Any]:
        """Hide each argument's Python type, which Typer would show as in `<list[Path]>`."""
        params = super().get_params(context)
        for argument in (param for param in params if isinstance(param, TyperArgument)):
            argument.display_type_rich = lambda ctx: None  # type: ignore[method-assign]
        return params


for command in (
    *(on_workspaces.demo, on_workspaces.init, on_workspaces.run, on_workspaces.ui),
    *(on_posts.score, on_posts.fetch, on_posts.evaluate, on_posts.review, on_posts.desk),
    *(on_posts.index, on_posts.match, on_posts.serve),
    *(on_workspaces.release, on_workspaces.rollback, on_workspaces.compare),
    *(on_folders.status, on_folders.forget, on_folders.recover),
):
    # `init` takes several tables after one --data.
    app.command(cls=_Command, context_settings={"allow_extra_args": command is on_workspaces.init})(command)
app.command(hidden=True)(on_workspaces.stage)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"eanbs {version('eanbs')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def main() -> None:
    limit_native_threads()
    start_logging()
    # Silence Pillow: our own pixel limit is stricter, and corrupt metadata does not matter if the pixels decode.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    try:
        app()
    except (EanbsError, OSError) as error:
        sys.exit(f"Error: {error}")
