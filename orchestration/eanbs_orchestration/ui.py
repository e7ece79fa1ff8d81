"""Start Dagster's UI for a workspace."""

import os
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

from eanbs.workspace import Workspace
from eanbs_orchestration import dvc_setup
from eanbs_orchestration.dvc_file import LINKS

_INSTANCE = """\
telemetry:
  enabled: false
nux:
  enabled: false
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false
concurrency:
  runs:
    max_concurrent_runs: 4
"""


def start(workspace: Workspace, port: int) -> NoReturn:
    dvc_setup.refresh(workspace)
    home = Path(os.environ.setdefault("DAGSTER_HOME", str(workspace.root / LINKS / "dagster")))
    home.mkdir(parents=True, exist_ok=True)
    if not (settings := home / "dagster.yaml").exists():
        settings.write_text(_INSTANCE, encoding="utf-8")
    os.environ["EANBS_WORKSPACE"] = str(workspace.root)
    os.chdir(workspace.root)
    dagster = str(Path(sysconfig.get_path("scripts")) / "dagster")
    arguments = ["dev", "-m", "eanbs_orchestration.definitions", "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, dagster, *arguments])
