import os

import pytest

import eanbs  # noqa: F401  Switches telemetry off before any test imports a library.
from eanbs.demo import write_posts

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["EANBS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    from tests import tiny

    return tiny.write_networks(tmp_path_factory.mktemp("networks"))


@pytest.fixture(scope="session")
def posts(tmp_path_factory):
    """A table of 120 synthetic posts."""
    table = tmp_path_factory.mktemp("data") / "posts.csv"
    write_posts(table, 120, seed=0)
    return table
