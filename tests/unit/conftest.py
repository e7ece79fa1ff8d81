import os
import shutil

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"

from eanbs import Detector
from eanbs.desk.adding import addition
from eanbs.workspace import Workspace
from eanbs_export import index
from tests import desks, tiny
from tests.edits import EDITS
from tests.helpers import build, change, picture


@pytest.fixture(scope="session", autouse=True)
def tiny_entailment(tmp_path_factory):
    index.ENTAILMENT_WEIGHTS = tiny.write_nli(tmp_path_factory.mktemp("nli"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, posts, networks):
    """A finished workspace. Tests only read it."""
    return build(tmp_path_factory.mktemp("trained"), posts, networks)


@pytest.fixture
def scratch(trained, tmp_path_factory):
    """A copy of it that a test may change."""
    workspace = Workspace(tmp_path_factory.mktemp("scratch"))
    shutil.copytree(trained.root, workspace.root, symlinks=True, dirs_exist_ok=True)
    change(workspace, {})
    return workspace


@pytest.fixture(scope="session")
def detector(trained):
    return Detector.load(trained.bundle, "cpu", "fp32", fake_share=0.5)


@pytest.fixture
def add(trained, tmp_path, monkeypatch):
    """Adds posts to a desk, and returns its board. They may name a.png, its mirror.png, and b.png."""
    monkeypatch.setattr(addition, "EXPLAINED", 1)
    picture(1).save(tmp_path / "a.png")
    EDITS["mirrored"](picture(1)).save(tmp_path / "mirror.png")
    picture(2).save(tmp_path / "b.png")
    return lambda *posts, bundle=trained.bundle, **options: desks.add_posts(posts, tmp_path / "desk", bundle, **options)
