"""The set-up that the benchmarks share: their command line, the timing of commands, data sets and workspaces."""

import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Annotated

import polars as pl
import typer
from typer.core import TyperGroup

from eanbs import demo
from eanbs.config import Source
from eanbs.preprocessing.text.cleaning import clean
from eanbs.sources.reader import FOR_SCORING, Reader
from eanbs.workspace import Workspace
from tests import tiny
from tests.helpers import encoded
from tests.screenshots import LOOKS
from tests.system.commands import BIN

EANBS = BIN / "eanbs"
CAPTION = "Look at this"
"""The text of a post that says everything in a screenshot."""
_TINY = {"train.folds": 1, "text.max_tokens": 16, "model.filters": 4, "model.joint_size": 8, "model.similarity_size": 4}


def _made(folder: Path):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _absolute(program: Path):
    """Links stay unresolved, since an environment's `python` is a link that leads out of it."""
    return program.absolute()


Existing = Annotated[Path, typer.Argument(exists=True, resolve_path=True)]
Program = Annotated[Path, typer.Argument(exists=True, dir_okay=False, callback=_absolute)]
Data = Annotated[Path, typer.Argument(exists=True, resolve_path=True, help="The sets that docs/results.md lists.")]
Folder = Annotated[
    Path, typer.Argument(metavar="DIR", resolve_path=True, callback=_made, help="A folder for the study's files.")
]


class _Studies(TyperGroup):
    def format_commands(self, context, formatter):
        """List each study with its arguments, where Typer would give only its name."""
        with formatter.section("Studies"):
            for name, study in self.commands.items():
                arguments = [
                    piece.strip("{}").upper() for each in study.params for piece in each.get_usage_pieces(context)
                ]
                formatter.write_text(" ".join([name, *arguments]))
                with formatter.indentation():
                    formatter.write_text(study.get_short_help_str(120))


def run_study(description, *studies):
    """Run the study that the command line names. Its signature gives its arguments, and its docstring its help."""
    sys.stdout.reconfigure(line_buffering=True)  # A long study shows each figure at once, even in a log.
    app = typer.Typer(
        cls=_Studies,
        help=description,
        subcommand_metavar="STUDY ARGS...",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for study in studies:
        app.command()(study)
    app()


@dataclass
class Measured:
    seconds: float
    processor_seconds: float
    gigabytes: float
    """The peak resident memory of the largest process."""
    error: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB {self.error}".strip()


# A child's peak starts at its parent's size, so a small process in between does the starting.
_LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(code)
"""


def measure(*command, may_fail=False, cache=None):
    """Run a command. `cache` is a folder that takes the place of the per-user cache."""
    launcher = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    environment = os.environ | {"EANBS_CACHE": str(cache)} if cache else None
    result, seconds = timed(subprocess.run, launcher, capture_output=True, text=True, env=environment)
    if result.returncode and not may_fail:
        sys.exit(result.stderr[-3000:])
    processor_seconds, peak = map(float, result.stdout.split())
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    error = result.stderr.splitlines()[-1] if result.returncode else ""
    return Measured(seconds, processor_seconds, gigabytes, error)


def timed(function, *arguments, **options):
    """Return a call's result and its seconds."""
    began = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began


def measure_one_and_all(posts, table, *command):
    """Run a command that reads `table` on the first post, which measures its start, and then on all the posts."""
    write = pl.DataFrame.write_csv if table.suffix == ".csv" else pl.DataFrame.write_parquet
    write(posts.head(1), table)
    one = measure(*command)
    write(posts, table)
    return one, measure(*command)


def read_strings(table):
    return pl.read_csv(table, infer_schema=False)


def public_set(data, name):
    """Return a set's source, and the settings that it needs."""
    if name == "weibo":
        settings = {"split.file": str(data / "weibo/eann_split_events.tsv")}
        return Source(path=str(data / "weibo"), format="weibo"), settings
    if name == "mediaeval":
        return Source(path=str(data / "mediaeval2015"), format="mediaeval"), {}
    if name.startswith("infodemic"):
        return Source(path=str(data / f"{name.replace('-', '/')}.csv")), {}
    # Each of VERITE's pictures and true captions recurs with the other label.
    return Source(path=str(data / name / "posts.csv")), {"split.protocol": "event"} if name == "verite" else {}


def sample_posts(source, count, distinct):
    """Draw posts as they come, or else `distinct` ones that all have a picture."""
    rows = list(Reader(source, Path(), FOR_SCORING))
    posts = pl.DataFrame(
        {"id": row.id, "text": row.text, "image": next((str(a) for a in row.images if isinstance(a, Path)), "")}
        for row in random.Random(0).sample(rows, len(rows))
    )
    if distinct:
        posts = posts.filter(pl.col("image") != "").head(2 * count)
        posts = posts.filter(
            pl.Series([clean(text) for text in posts["text"]]).is_first_distinct(),
            pl.Series([Path(image).read_bytes() for image in posts["image"]]).is_first_distinct(),
        )
    return posts.head(count)


def pheme_posts(data, count, distinct):
    source, _ = public_set(data, "pheme")
    return sample_posts(source, count, distinct)


def as_screenshots(texts):
    """Render each text as a JPEG, in each of five looks in turn."""
    return [encoded(look(text), "JPEG", quality=85) for text, look in zip(texts, cycle(LOOKS))]


def trained_workspace(root, table, *options, program=EANBS):
    """Train as a user would, with `options` for `eanbs init`. The finished stages of an earlier call are kept."""
    if not root.exists():
        measure(program, "init", root, "--data", table, *options)
    measure(program, "run", root)
    return Workspace(root)


def tiny_bundle(folder):
    """Return a bundle of tiny networks, so that a study times everything but the model."""
    root, table, settings = folder / "workspace", folder / "training/posts.csv", {}
    if not root.exists():
        demo.write_posts(table, 120, seed=0)
        settings = tiny.write_networks(folder) | _TINY
    options = [f"--set={key}={value}" for key, value in settings.items()]
    return trained_workspace(root, table, "--recipe", "aligned", *options).bundle
