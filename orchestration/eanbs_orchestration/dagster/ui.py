"""Start Dagster's UI for a workspace."""

import errno
import logging
import os
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import yaml
from filelock import Timeout

from eanbs.errors import EanbsError
from eanbs.storage.files import write_text
from eanbs.workspace import Workspace
from eanbs_orchestration.dagster.results import REPORTS_URL
from eanbs_orchestration.dvc import dvc_setup

log = logging.getLogger(__name__)

PIPELINE_PAGE = "/asset-groups~kind:dvc"
"""The lineage of the stages alone. It fits the window, and "Materialize unsynced" there never asks for days."""

_INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "run_launcher": {"module": "eanbs_orchestration.launcher", "class": "WatchfulLauncher"},
    "run_monitoring": {"enabled": True, "poll_interval_seconds": 10},
    "run_retries": {"enabled": True, "max_retries": 10, "retry_on_asset_or_op_failure": False},
    "concurrency": {"runs": {"max_concurrent_runs": 4}},
}


def start(workspace: Workspace, port: int) -> NoReturn:
    dvc_setup.refresh(workspace)
    try:
        socket.create_server(("127.0.0.1", port)).close()
        with workspace.lock("ui", wait=False) as lock:
            os.set_inheritable(lock, True)  # Dagster inherits the lock across exec, and holds it until exit.
            _exec_dagster(workspace, port)
    except Timeout as error:
        raise EanbsError(f"Dagster is already running for {workspace.root}. Use that one, or stop it.") from error
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise EanbsError(f"The port {port} is in use. Stop what listens there, or choose another --port.") from error


def _exec_dagster(workspace: Workspace, port: int) -> NoReturn:
    own_home = workspace.machine / "dagster"
    settings = Path(os.environ.setdefault("DAGSTER_HOME", str(own_home))) / "dagster.yaml"
    if settings.parent == own_home or not settings.exists():
        _add_missing_settings(settings)
    os.environ["EANBS_WORKSPACE"] = str(workspace.root)
    os.chdir(workspace.root)
    with _listen_for_reports(workspace) as reports:
        os.environ[REPORTS_URL] = f"http://127.0.0.1:{reports.getsockname()[1]}"
        numbers = map(str, (reports.fileno(), os.getpid(), port))
        companion = [sys.executable, "-m", "eanbs_orchestration.dagster.companion", *numbers]
        subprocess.Popen(companion, pass_fds=[reports.fileno()])
    log.info("The pipeline will be at http://127.0.0.1:%d%s", port, PIPELINE_PAGE)
    dagster = str(Path(sysconfig.get_path("scripts")) / "dagster")
    arguments = ["dev", "-m", "eanbs_orchestration.definitions", "--host", "127.0.0.1", "--port", str(port)]
    # A shell script starts background jobs with SIGINT ignored, and Dagster would then ignore `kill` too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.executable, [sys.executable, dagster, *arguments])


def _listen_for_reports(workspace: Workspace) -> socket.socket:
    """Listen on the reports' previous port if it is free, so that links to them survive a restart."""
    record = workspace.machine / "reports_port"
    with suppress(OSError, ValueError):
        return socket.create_server(("127.0.0.1", int(record.read_text())))
    listener = socket.create_server(("127.0.0.1", 0))
    write_text(record, str(listener.getsockname()[1]))
    return listener


def _add_missing_settings(path: Path) -> None:
    """Append the sections that dagster.yaml lacks, so that what the user has changed in it stays."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    present = yaml.safe_load(text) or {}
    if missing := {name: section for name, section in _INSTANCE.items() if name not in present}:
        write_text(path, f"{text}\n{yaml.safe_dump(missing, sort_keys=False)}".lstrip())
