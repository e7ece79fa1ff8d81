"""The options that commands share, how they are read, and the check for the pipeline extra."""

import importlib.util
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eanbs.errors import VERBOSE, EanbsError

if TYPE_CHECKING:
    from eanbs.config import Source

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The workspace.")]
Posts = Annotated[str, typer.Argument(metavar="POSTS", help="A table, a folder of tables or a public dataset.")]
Format = Annotated[Literal["table", "mediaeval", "weibo"], typer.Option(help="A table, or a public dataset's layout.")]
Images = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where image paths start. [default: the table's folder]")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="A role's column or path, or several with commas between."),
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="A text table's encoding. [default: detected]")]
FakeLabels = Annotated[list[str] | None, typer.Option("--fake", metavar="VALUE", help="A label that means fake.")]
RealLabels = Annotated[list[str] | None, typer.Option("--real", metavar="VALUE", help="A label that means real.")]
SkippedLabels = Annotated[list[str] | None, typer.Option("--skip", metavar="VALUE", help="A label to leave out.")]
Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column or a path to carry into the output.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
Host = Annotated[str, typer.Option(help="Any address but loopback needs a token in EANBS_TOKEN.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the encoding over this Dask cluster.")]
Bundle = Annotated[Path, typer.Option("--model", metavar="BUNDLE", help="The bundle's folder.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], typer.Option(envvar="EANBS_DEVICE", help="auto takes CUDA where it works.")
]
Precision = Annotated[Literal["auto", "fp32", "fp16", "int8"], typer.Option(help="auto is the fastest validated one.")]
FakeShare = Annotated[
    float | None,
    typer.Option(help="The expected prevalence of fakes, which sets the verdicts. If unstated, 0.02 is assumed."),
]


def start_logging() -> None:
    handler = logging.StreamHandler()
    for package in ("eanbs", "eanbs_export", "eanbs_orchestration"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.DEBUG if os.environ.get(VERBOSE) else logging.INFO)


def require_pipeline() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "dvc", "dagster"))):
        raise EanbsError('This command needs the pipeline extra. In the checkout, run: pip install ".[pipeline]"')


def source_from(
    path: str, format: str, images: str | None, columns: list[str] | None, encoding: str | None
) -> "Source":
    from eanbs.config import Source

    named = parse_columns(columns)
    return Source.checked({"path": path, "format": format, "images": images, "columns": named, "encoding": encoding})


def parse_columns(options: list[str] | None) -> dict[str, str]:
    """Parse `--column ROLE=NAME` options. A repeated role gets all of its columns, joined by commas."""
    names: dict[str, list[str]] = {}
    for option in options or []:
        for role, name in parse_pairs([option], "--column ROLE=NAME").items():
            names.setdefault(role, []).append(name)
    return {role: ",".join(filter(None, own)) for role, own in names.items()}


def parse_pairs(options: list[str] | None, usage: str) -> dict[str, str]:
    if bad := [option for option in options or [] if "=" not in option]:
        raise EanbsError(f"Cannot read {bad[0]!r}. Write {usage}.")
    return {key.strip(): value for key, _, value in (option.partition("=") for option in options or [])}
