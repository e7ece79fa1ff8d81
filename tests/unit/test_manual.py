"""The manual and the help name all that a user can set, and the manual's links lead somewhere."""

import re
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

from eanbs.cli import app
from eanbs.config import Params, Source

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)
COMMANDS = {name: each for name, each in typer.main.get_command(app).commands.items() if not each.hidden}


def options_of(command):
    return {name for param in COMMANDS[command].params for name in param.opts if name.startswith("--")}


def test_every_parameter_command_and_option_is_documented():
    sections = Params(sources=[Source(path="posts.csv")]).model_dump()
    keys = [f"{name}.{key}" for name, values in sections.items() if isinstance(values, dict) for key in values]
    names = {*keys, *(f"eanbs {name}" for name in COMMANDS), *(each for name in COMMANDS for each in options_of(name))}
    assert sorted(name for name in names if name not in MANUAL) == []


def test_commands_that_read_posts_take_the_same_options():
    reading = {"--format", "--images", "--column", "--encoding", "--keep"}
    assert [name for name in ("score", "fetch", "evaluate", "review", "match") if reading - options_of(name)] == []


def test_the_help_is_whole_and_shows_no_python():
    assert not re.search(r"\w\.\.\.\n", CliRunner().invoke(app, ["--help"]).output)
    assert not [name for name in COMMANDS if "list[" in CliRunner().invoke(app, [name, "--help"]).output]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], path
