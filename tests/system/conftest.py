import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import text_posts, write_table
from tests.system.commands import eanbs, init, launch_browser
from tests.system.reviewers import ZONE


def pytest_collection_modifyitems(items):
    # Each of the two workers gets half of the list. A long test that started last would leave the other idle.
    for name, place in (("test_two_nights", 0), ("test_the_demo_runs_from_a_wheel", len(items) // 2)):
        for item in [each for each in items if each.name.startswith(name)]:
            items.remove(item)
            items.insert(place, item)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, posts, networks):
    """A workspace after an unbroken `eanbs run`. Tests only read it."""
    folder = init(tmp_path_factory.mktemp("finished") / "work", posts, networks)
    eanbs("run", folder)
    return folder


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    """An index of two invented fact-checks, with the real encoders."""
    folder = tmp_path_factory.mktemp("index")
    claims = {"shark": "A photo shows sharks swimming on a motorway after a storm.", "tea": "Green tea cures colds."}
    rows = [{"id": id, "claim": claim, "rating": "False"} for id, claim in claims.items()]
    eanbs("index", write_table(folder / "checks.csv", rows), "--out", folder / "index")
    return folder / "index"


@pytest.fixture
def workspace(finished, tmp_path):
    """A copy of it that a test may change."""
    return shutil.copytree(finished, tmp_path / "work", symlinks=True)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = launch_browser(playwright)
        yield browser.new_page(viewport={"width": 1500, "height": 950}, timezone_id=ZONE)
        browser.close()


@pytest.fixture
def one_sided(tmp_path):
    """A table whose given test split has only real posts."""
    rows = [row | {"split": "test" if n >= 60 and n % 2 == 0 else "train"} for n, row in enumerate(text_posts(80))]
    return write_table(tmp_path / "posts.csv", rows)
