"""The command line. Each command imports what it needs, so that `--help` is instant."""

import logging
import signal
import sys
import warnings

import typer

from eanbs.cli import on_posts, on_workspaces
from eanbs.errors import EanbsError

app = typer.Typer(
    help="Learn to flag fake posts (text plus image), and score new ones.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(on_workspaces.demo)
app.command(context_settings={"allow_extra_args": True})(on_workspaces.init)
app.command()(on_workspaces.run)
app.command()(on_workspaces.ui)
app.command()(on_posts.score)
app.command()(on_posts.fetch)
app.command()(on_posts.evaluate)
app.command()(on_posts.review)
app.command()(on_posts.desk)
app.command()(on_posts.recover)
app.command()(on_posts.index)
app.command()(on_posts.match)
app.command()(on_posts.serve)
app.command()(on_workspaces.release)
app.command()(on_workspaces.rollback)
app.command()(on_workspaces.compare)
app.command(hidden=True)(on_workspaces.stage)


def main() -> None:
    handler = logging.StreamHandler()
    for package in ("eanbs", "eanbs_export", "eanbs_orchestration"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    # Our own, lower limit on pixels speaks first, and broken metadata beside good pixels is no concern of the user's.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    try:
        app()
    except (EanbsError, OSError) as error:
        sys.exit(f"Error: {error}")
